//! Trouble that clients can cause, reported at a bounded rate.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{Fault, excerpt};
use crate::host::{Host, Level};

const WINDOW_MS: Millis = 10_000;
const LINES_PER_WINDOW: u32 = 10;

pub struct Reporter {
    host: Arc<dyn Host>,
    windows: Mutex<HashMap<&'static str, Window>>,
}

#[derive(Default)]
struct Window {
    start: Millis,
    logged: u32,
    left_out: u64,
    total: u64,
}

impl Reporter {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, windows: Mutex::default() }
    }

    /// The next line of an event that is logged says how many were left out before it.
    pub fn warn(&self, event: &'static str, fields: impl FnOnce() -> Vec<(&'static str, String)>) {
        let now = clock::now();
        let left_out = {
            let mut windows = self.windows.lock();
            let window = windows.entry(event).or_default();
            window.total += 1;
            if now - window.start >= WINDOW_MS {
                (window.start, window.logged) = (now, 0);
            }
            if window.logged == LINES_PER_WINDOW {
                window.left_out += 1;
                return;
            }
            window.logged += 1;
            std::mem::take(&mut window.left_out)
        };
        let mut fields = fields();
        if left_out > 0 {
            fields.push(("similar_left_out", left_out.to_string()));
        }
        self.host.log(Level::Warning, event, fields);
    }

    /// Like [`Self::warn`], with the fault's `code` and `reason` after the fields.
    pub fn failure(
        &self,
        event: &'static str,
        fault: &Fault,
        fields: impl FnOnce() -> Vec<(&'static str, String)>,
    ) {
        self.warn(event, || {
            let cause = [("code", fault.code.name()), ("reason", excerpt(&fault.reason, 2000))];
            fields().into_iter().chain(cause).collect()
        });
    }

    /// How often each event has come up.
    pub fn totals(&self) -> Vec<(&'static str, u64)> {
        self.windows.lock().iter().map(|(event, window)| (*event, window.total)).collect()
    }
}

/// An alarm that stays raised until its cause has not come up for a while.
#[derive(Default)]
pub struct OverloadAlarm {
    last_raised: Mutex<Option<Millis>>,
}

impl OverloadAlarm {
    const NAME: &str = "emqx_agent_overloaded";

    pub fn raise(&self, engine: &Arc<Engine>, message: String) {
        let mut last_raised = self.last_raised.lock();
        if last_raised.replace(clock::now()).is_none() {
            engine.host.alarm(Self::NAME, Some(message));
            let owner = engine.clone();
            engine.spawn(async move {
                while let Some(quiet_from) = owner.overload.clear_if_quiet(&*owner.host) {
                    tokio::time::sleep(clock::until(quiet_from)).await;
                }
            });
        }
    }

    /// Returns when to look again, unless it cleared the alarm.
    fn clear_if_quiet(&self, host: &dyn Host) -> Option<Millis> {
        let mut last_raised = self.last_raised.lock();
        if last_raised.take_if(|raised| *raised + WINDOW_MS <= clock::now()).is_some() {
            host.alarm(Self::NAME, None);
        }
        last_raised.map(|raised| raised + WINDOW_MS)
    }
}
