//! Waking a thread costs more than running a short pipeline. While work arrives in crowds, a thread
//! that runs out of it therefore naps before it waits: nobody pays to wake it, and it returns to a
//! batch. Work that arrives alone never causes a nap.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const NAP: Duration = Duration::from_micros(500);

/// This many arrivals since the thread last ran out of work are a crowd.
const CROWD: usize = 4;

#[derive(Default)]
pub struct Pace {
    arrivals: AtomicUsize,
}

impl Pace {
    pub fn count(&self, arrivals: usize) {
        self.arrivals.fetch_add(arrivals, Relaxed);
    }

    pub fn before_waiting(&self) {
        if self.arrivals.swap(0, Relaxed) >= CROWD {
            std::thread::sleep(NAP);
        }
    }
}
