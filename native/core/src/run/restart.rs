//! How runs get over a restart: a stop leaves them in the journal, and a start takes them back.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::intake::Runs;
use super::log::Log;
use super::queue::Queue;
use crate::engine::Engine;

const DRAIN: Duration = Duration::from_secs(3);
/// For the calls that are under way when the drain ends, so that few are cut off.
const SETTLE: Duration = Duration::from_secs(1);

/// How long questions about runs are held back for the runs from the journal.
const RECOVERY: Duration = Duration::from_secs(2);
/// How many times as long they get to listen again for the messages that they wait for.
const CATCH_UP_ROUNDS: u32 = 15;

/// How far a stop has come.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Serving,
    Draining,
    Settling,
    Suspending,
}

impl Runs {
    /// Takes in the runs that the journal held at the start.
    pub fn recover(&self, engine: &Arc<Engine>, logs: Vec<Arc<Log>>) {
        let (owner, has_any) = (engine.clone(), !logs.is_empty());
        // The hook takes the same lock, so it is not held for the whole list.
        logs.into_iter().rev().for_each(|log| self.queue.lock().recover(log));
        self.start_waiting(engine);
        engine.spawn(async move {
            if has_any {
                owner.runs.await_queue(RECOVERY, Queue::is_at_rest).await;
            }
            owner.runs.recovery.cancel();
            for _ in (0..CATCH_UP_ROUNDS).filter(|_| has_any) {
                let is_last = owner.runs.queue.lock().is_at_rest();
                owner.watches.catch_up(&owner);
                if is_last {
                    break;
                }
                owner.runs.await_queue(RECOVERY, Queue::is_at_rest).await;
            }
            owner.watches.end_catching_up();
            owner.definitions.hearing.narrow().await;
        });
    }

    /// Right after a start, gives the runs from the journal a moment to ask again for what they
    /// were waiting for.
    pub(super) async fn await_recovery(&self) {
        let _ = tokio::time::timeout(RECOVERY, self.recovery.cancelled()).await;
    }

    /// Lets runs finish for a few seconds, and leaves the rest in the journal.
    pub async fn stop(&self) {
        self.stage.store(Stage::Draining as u8, Ordering::SeqCst);
        self.queue.lock().is_open = false;
        self.await_none_running(DRAIN).await;
        self.stage.store(Stage::Settling as u8, Ordering::SeqCst);
        self.await_none_running(SETTLE).await;
        self.stage.store(Stage::Suspending as u8, Ordering::SeqCst);

        let logs: Vec<_> = self.queue.lock().logs().cloned().collect();
        for log in logs {
            log.state().is_durable = true;
            log.attention.notify_one();
            self.journal.flush(&log);
        }
        self.await_none_running(SETTLE).await;
        self.journal.stop().await;
    }

    pub(super) fn is_suspending(&self) -> bool {
        self.has_reached(Stage::Suspending)
    }

    pub(super) fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(Ordering::SeqCst) >= stage as u8
    }

    async fn await_none_running(&self, patience: Duration) {
        self.await_queue(patience, |queue| queue.running() == 0).await;
    }

    async fn await_queue(&self, patience: Duration, is_ready: fn(&Queue) -> bool) {
        let ready = async {
            while !is_ready(&self.queue.lock()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(patience, ready).await;
    }
}
