//! The way out to MQTT: publishing under credit, and knowing whether anyone would hear a report.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::future::OptionFuture;
use serde::Serialize;
use tokio::sync::{Semaphore, oneshot};

use crate::data;
use crate::fault::{Code, Fault};
use crate::host::{Confirmation, Host, HostError, Publication};
use crate::topic::{self, AGENT_ROOTS, FilterIndex};

/// What the host may hold unconfirmed, in KiB. A message takes at least one.
const CREDIT_KIB: u32 = 32 * 1024;

/// The agent's own topic trees, in the order of [`AGENT_ROOTS`].
#[derive(Clone, Copy)]
pub enum Tree {
    Cap,
    Sess,
    Pipe,
}

pub struct Outbox {
    host: Arc<dyn Host>,
    credit: Arc<Semaphore>,
    listeners: ArcSwap<Listeners>,
}

#[derive(Clone, Default)]
struct Listeners([FilterIndex<()>; 3]);

impl Listeners {
    fn add(&mut self, filter: &str) {
        let tree = AGENT_ROOTS.iter().position(|root| *root == topic::root(filter));
        if let Some(tree) = tree.filter(|_| topic::check_filter(filter).is_ok()) {
            self.0[tree].remove(filter, |()| true);
            self.0[tree].insert(filter, ());
        }
    }
}

/// The lane that keeps the messages of one run, session or request in order.
pub fn lane(owner: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(owner) as u32
}

impl Outbox {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self {
            host,
            credit: Arc::new(Semaphore::new(CREDIT_KIB as usize)),
            listeners: ArcSwap::default(),
        }
    }

    pub fn set_listeners(&self, filters: &[String]) {
        let mut listeners = Listeners::default();
        filters.iter().for_each(|filter| listeners.add(filter));
        self.listeners.store(Arc::new(listeners));
    }

    pub fn add_listener(&self, filter: &str) {
        self.listeners.rcu(|listeners| {
            let mut listeners = Listeners::clone(listeners);
            listeners.add(filter);
            listeners
        });
    }

    /// The topic of these levels under `tree`, if anything could see a message on it.
    pub fn heard(&self, tree: Tree, levels: &[&str]) -> Option<String> {
        let listeners = &self.listeners.load().0[tree as usize];
        if listeners.is_empty() {
            return None;
        }
        Some([&[AGENT_ROOTS[tree as usize]], levels].concat().join("/"))
            .filter(|topic| listeners.has_match(topic))
    }

    /// Publishes a message, and waits until the broker has it.
    pub fn publish(&self, publication: Publication) -> impl Future<Output = Result<(), Fault>> {
        let (waiter, confirmed) = oneshot::channel();
        // There is nearly always credit, and then the future need not hold the message.
        let sending = match self.credit.clone().try_acquire_many_owned(cost(&publication)) {
            Ok(credit) => {
                self.host
                    .publish(publication, Confirmation { waiter: Some(waiter), _credit: credit });
                None
            }
            Err(_) => Some(Box::pin(self.send(publication, Some(waiter)))),
        };
        async move {
            OptionFuture::from(sending).await;
            match confirmed.await {
                Ok(outcome) => outcome.map_err(|error| Code::PublishRefused.because(error.0)),
                Err(_) => {
                    Err(Code::OutcomeUnknown.because("the broker did not confirm the message"))
                }
            }
        }
    }

    /// Publishes JSON for subscribers only, waiting for nothing but credit.
    pub async fn report(&self, topic: String, lane: u32, body: &(impl Serialize + Sync)) {
        let payload = data::to_bytes(body);
        // Boxed, since its callers are many and most never get here.
        Box::pin(self.post(Publication { topic, payload, lane, ..Publication::default() })).await;
    }

    /// Publishes a message, waiting for nothing but credit.
    pub async fn post(&self, publication: Publication) {
        self.send(publication, None).await;
    }

    /// Waits until the host has settled everything.
    pub async fn drain(&self) {
        let _all = self.credit.acquire_many(CREDIT_KIB).await;
    }

    async fn send(
        &self,
        publication: Publication,
        waiter: Option<oneshot::Sender<Result<(), HostError>>>,
    ) {
        if let Ok(credit) = self.credit.clone().acquire_many_owned(cost(&publication)).await {
            self.host.publish(publication, Confirmation { waiter, _credit: credit });
        }
    }
}

fn cost(publication: &Publication) -> u32 {
    (1 + publication.payload.len() / 1024).min(CREDIT_KIB as usize) as u32
}
