//! One round: numbered events go in, a fixed number at a time, and each must give its result.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::mqtt::{self, Client, FAILURE, PUBACK, PUBLISH};

#[derive(Deserialize)]
pub struct Round {
    port: u16,
    /// In the topic and the payload, `<n>` is the event's number and `<key>` its last three digits.
    /// `<device>` takes 5,000 values in turn.
    topic: String,
    payload: String,
    qos: u8,
    /// This many copies of each event go ahead of it, on a topic that gives no result.
    unanswered: Option<(usize, String)>,
    first_number: usize,
    result_filter: String,
    /// The text that precedes the event's number, in a result's topic or payload.
    number_after: String,
    /// A message that holds this text is not a result.
    ignored: Option<String>,
    /// A message that holds this text fails the round.
    forbidden: Option<String>,
    /// The filters of a further client, which answers what asks for it and discards the rest.
    bystander: Vec<String>,
    /// Texts that each result must hold.
    expected: Vec<String>,
    in_flight: usize,
    /// No event is sent after this long, or after `max_runs` of them.
    duration_ms: u64,
    max_runs: usize,
    /// The round fails when the broker is silent for this long.
    patience_ms: u64,
}

#[derive(Serialize)]
pub struct Report {
    runs: usize,
    elapsed_us: u128,
    p50_us: u128,
    p99_us: u128,
}

pub async fn run(round: &Round) -> Result<Report> {
    // EMQX refuses a client id whose last connection it is still clearing away.
    let connect =
        async |role| Client::connect(round.port, &format!("{role}-{}", std::process::id())).await;
    let mut subscriber = connect("subscriber").await?;
    subscriber.subscribe(&round.result_filter).await?;
    if !round.bystander.is_empty() {
        let mut bystander = connect("bystander").await?;
        for filter in &round.bystander {
            bystander.subscribe(filter).await?;
        }
        tokio::spawn(stand_by(bystander));
    }
    let mut publisher = connect("publisher").await?;
    let mut ledger = Ledger::new(round);
    let mut unacknowledged = 0;
    let start = Instant::now();
    loop {
        if start.elapsed() < Duration::from_millis(round.duration_ms) {
            while ledger.open().max(unacknowledged) < round.in_flight
                && let Some(n) = ledger.next_number()
            {
                let (topic, payload) = (fill(&round.topic, n), fill(&round.payload, n));
                if let Some((copies, topic)) = &round.unanswered {
                    (0..*copies).for_each(|_| publisher.publish(topic, 0, payload.as_bytes()));
                }
                publisher.publish(&topic, round.qos, payload.as_bytes());
                unacknowledged += usize::from(round.qos > 0);
            }
            publisher.flush().await?;
        }
        if ledger.open() + unacknowledged == 0 {
            return ledger.report(start.elapsed());
        }
        tokio::select! {
            received = subscriber.receive() => received?,
            received = publisher.receive() => received?,
            () = tokio::time::sleep(Duration::from_millis(round.patience_ms)) => {
                bail!("{} of {} events gave no result", ledger.open(), ledger.sent.len());
            }
        }
        while let Some(result) = subscriber.take(PUBLISH)? {
            ledger.settle(&result).with_context(|| format!("wrong result: {result:?}"))?;
        }
        while let Some(ack) = publisher.take(PUBACK)? {
            ensure!(ack.get(2).is_none_or(|&code| code < FAILURE), "an event was refused: {ack:?}");
            unacknowledged -= 1;
        }
    }
}

async fn stand_by(mut client: Client) -> Result<()> {
    loop {
        client.receive().await?;
        while let Some(message) = client.take(PUBLISH)? {
            if let Some((topic, payload)) = mqtt::request(&message) {
                client.publish(topic, 0, payload);
            }
        }
        client.flush().await?;
    }
}

fn fill(template: &str, n: usize) -> String {
    template
        .replace("<n>", &n.to_string())
        .replace("<key>", &format!("{:03}", n % 1000))
        .replace("<device>", &(n % 5000).to_string())
}

/// Which events have had their result.
struct Ledger<'a> {
    round: &'a Round,
    number: Finder<'a>,
    ignored: Option<Finder<'a>>,
    forbidden: Option<Finder<'a>>,
    expected: Vec<Finder<'a>>,
    /// When each event was sent, until its result arrives.
    sent: Vec<Option<Instant>>,
    latencies: Vec<Duration>,
}

impl<'a> Ledger<'a> {
    fn new(round: &'a Round) -> Self {
        Self {
            round,
            number: Finder::new(&round.number_after),
            ignored: round.ignored.as_ref().map(Finder::new),
            forbidden: round.forbidden.as_ref().map(Finder::new),
            expected: round.expected.iter().map(Finder::new).collect(),
            sent: Vec::new(),
            latencies: Vec::new(),
        }
    }

    fn open(&self) -> usize {
        self.sent.len() - self.latencies.len()
    }

    fn next_number(&mut self) -> Option<usize> {
        (self.sent.len() < self.round.max_runs).then(|| {
            let n = self.round.first_number + self.sent.len();
            self.sent.push(Some(Instant::now()));
            n
        })
    }

    fn settle(&mut self, result: &[u8]) -> Result<()> {
        ensure!(self.forbidden.iter().all(|text| text.find(result).is_none()), "it has failed");
        if self.ignored.as_ref().is_some_and(|text| text.find(result).is_some()) {
            return Ok(());
        }
        ensure!(self.expected.iter().all(|text| text.find(result).is_some()), "a text is missing");
        let start = self.number.find(result).context("no number")? + self.number.needle().len();
        let digits = result[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let n: usize = str::from_utf8(&result[start..][..digits])?.parse()?;
        let sent =
            n.checked_sub(self.round.first_number).and_then(|i| self.sent.get_mut(i)?.take());
        self.latencies.push(sent.context("no event awaits it")?.elapsed());
        Ok(())
    }

    fn report(mut self, elapsed: Duration) -> Result<Report> {
        let runs = self.latencies.len();
        ensure!(runs > 0, "the round was too short for one run");
        self.latencies.sort_unstable();
        let percentile = |p: usize| self.latencies[runs * p / 100].as_micros();
        let elapsed_us = elapsed.as_micros();
        Ok(Report { runs, elapsed_us, p50_us: percentile(50), p99_us: percentile(99) })
    }
}
