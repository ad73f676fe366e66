//! Waking a worker costs more than running a short pipeline. While events arrive in crowds, a worker
//! that runs out of work therefore naps before it parks: to tokio it is still awake, so nobody pays
//! to wake it, and it returns to a batch. Events that arrive alone never cause a nap.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const NAP: Duration = Duration::from_micros(200);

/// This many events since a worker last ran out of work are a crowd.
const CROWD: u32 = 2;

#[derive(Default)]
pub struct Pace {
    arrivals: AtomicU32,
}

impl Pace {
    pub fn count_arrival(&self) {
        self.arrivals.fetch_add(1, Relaxed);
    }

    pub fn before_parking(&self) {
        if self.arrivals.swap(0, Relaxed) >= CROWD {
            std::thread::sleep(NAP);
        }
    }
}
