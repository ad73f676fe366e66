//! Holds calls to a provider within its limits. Pipelines that are waiting take turns.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::clock::{self, Millis};
use crate::settings::ProviderSettings;

const MINUTE_MS: Millis = 60_000;

#[derive(Default)]
pub struct Gates(Mutex<HashMap<String, Gate<oneshot::Sender<Pass>>>>);

/// The right to make one call. Dropping it lets the next one in.
pub struct Pass {
    gates: Arc<Gates>,
    provider: String,
    number: u64,
    /// What the call counts against the limits. While it is `None`, no call has been made.
    pub tokens: Option<u64>,
}

/// A place in the line. Giving it up may let a smaller call in.
struct Place<'a> {
    gates: &'a Arc<Gates>,
    provider: &'a str,
    pass: oneshot::Receiver<Pass>,
}

impl Gates {
    /// `tokens` is the most that the call can spend. `None` means that there is no limit.
    pub async fn enter(
        self: &Arc<Self>,
        limits: &ProviderSettings,
        payer: &Arc<str>,
        tokens: u64,
    ) -> Option<Pass> {
        if limits.concurrency == 0
            && limits.requests_per_minute == 0
            && limits.tokens_per_minute == 0
        {
            return None;
        }
        let (waiter, pass) = oneshot::channel();
        self.0.lock().entry(limits.name.clone()).or_default().join(limits, payer, tokens, waiter);
        let mut place = Place { gates: self, provider: &limits.name, pass };
        self.admit(&limits.name);
        (&mut place.pass).await.ok()
    }

    /// Lets in whoever fits.
    fn admit(self: &Arc<Self>, provider: &str) {
        loop {
            let next =
                self.with(provider, |gate| gate.next(clock::now(), oneshot::Sender::is_closed));
            match next {
                // Sent outside the lock, because a pass that is not taken is dropped here.
                Some(Ok((waiter, number))) => drop(waiter.send(Pass {
                    gates: self.clone(),
                    provider: provider.into(),
                    number,
                    tokens: None,
                })),
                Some(Err(Some(room_at))) => return self.admit_at(room_at, provider),
                Some(Err(None)) | None => return,
            }
        }
    }

    /// Calls age in order, so an alarm that is set already rings no later than `room_at`.
    fn admit_at(self: &Arc<Self>, room_at: Millis, provider: &str) {
        let had_alarm = self.with(provider, |gate| std::mem::replace(&mut gate.has_alarm, true));
        if had_alarm == Some(false)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (gates, provider) = (self.clone(), provider.to_owned());
            runtime.spawn(async move {
                tokio::time::sleep(clock::nap(room_at)).await;
                gates.with(&provider, |gate| gate.has_alarm = false);
                gates.admit(&provider);
            });
        }
    }

    fn with<T>(
        &self,
        provider: &str,
        work: impl FnOnce(&mut Gate<oneshot::Sender<Pass>>) -> T,
    ) -> Option<T> {
        self.0.lock().get_mut(provider).map(work)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.pass.close();
        self.gates.admit(self.provider);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gates.with(&self.provider, |gate| gate.leave(self.number, self.tokens));
        self.gates.admit(&self.provider);
    }
}

type Line<W> = VecDeque<(W, u64)>;

/// A provider's line, as a plain state machine.
struct Gate<W> {
    limits: ProviderSettings,
    /// For each payer that is waiting, its calls and the tokens that each may spend.
    lines: VecDeque<(Arc<str>, Line<W>)>,
    in_flight: u32,
    /// The start and the tokens of each call of the last minute, oldest first. One that was let in
    /// and not made has `None`.
    recent: VecDeque<(Millis, Option<u64>)>,
    recent_calls: u64,
    recent_tokens: u64,
    /// The number of the oldest call in `recent`.
    first_recent: u64,
    has_alarm: bool,
}

impl<W> Default for Gate<W> {
    fn default() -> Self {
        let (limits, lines, in_flight, has_alarm) = Default::default();
        let (recent, recent_calls, recent_tokens, first_recent) = Default::default();
        Self {
            limits,
            lines,
            in_flight,
            recent,
            recent_calls,
            recent_tokens,
            first_recent,
            has_alarm,
        }
    }
}

impl<W> Gate<W> {
    fn join(&mut self, limits: &ProviderSettings, payer: &Arc<str>, tokens: u64, waiter: W) {
        self.limits.clone_from(limits);
        match self.lines.iter_mut().find(|(waiting, _)| waiting == payer) {
            Some((_, line)) => line.push_back((waiter, tokens)),
            None => self.lines.push_back((payer.clone(), [(waiter, tokens)].into())),
        }
    }

    /// The call whose turn it is, with its number; or else when time will make room.
    fn next(
        &mut self,
        now: Millis,
        has_left: impl Fn(&W) -> bool,
    ) -> Result<(W, u64), Option<Millis>> {
        while let Some((_, tokens)) =
            self.recent.pop_front_if(|(started, _)| *started + MINUTE_MS <= now)
        {
            self.uncount(tokens);
            self.first_recent += 1;
        }
        self.lines.retain_mut(|(_, line)| {
            while line.pop_front_if(|(waiter, _)| has_left(waiter)).is_some() {}
            !line.is_empty()
        });
        let tokens = self.lines.front().and_then(|(_, line)| line.front()).ok_or(None)?.1;
        let exceeds = |used: u64, limit: u32| limit > 0 && used > limit.into();
        if exceeds(u64::from(self.in_flight) + 1, self.limits.concurrency) {
            return Err(None);
        }
        // A call that is over the limit by itself goes when nothing else has been spent.
        if exceeds(self.recent_calls + 1, self.limits.requests_per_minute)
            || (self.recent_tokens > 0
                && exceeds(self.recent_tokens + tokens, self.limits.tokens_per_minute))
        {
            return Err(self.recent.front().map(|(started, _)| started + MINUTE_MS));
        }
        let (payer, mut line) = self.lines.pop_front().ok_or(None)?;
        let (waiter, _) = line.pop_front().ok_or(None)?;
        self.lines.push_back((payer, line));
        self.recent.push_back((now, Some(tokens)));
        self.count(Some(tokens));
        self.in_flight += 1;
        Ok((waiter, self.first_recent + self.recent.len() as u64 - 1))
    }

    fn leave(&mut self, number: u64, spent: Option<u64>) {
        self.in_flight -= 1;
        let index = number.checked_sub(self.first_recent);
        if let Some((_, tokens)) = index.and_then(|index| self.recent.get_mut(index as usize)) {
            let spent = spent.map(|spent| spent.min(u32::MAX.into()));
            let expected = std::mem::replace(tokens, spent);
            self.uncount(expected);
            self.count(spent);
        }
    }

    fn count(&mut self, tokens: Option<u64>) {
        self.recent_calls += u64::from(tokens.is_some());
        self.recent_tokens += tokens.unwrap_or(0);
    }

    fn uncount(&mut self, tokens: Option<u64>) {
        self.recent_calls -= u64::from(tokens.is_some());
        self.recent_tokens -= tokens.unwrap_or(0);
    }
}
