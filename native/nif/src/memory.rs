//! The library's allocator, which gives memory back to the system only while it is being called.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;

/// Most memory is allocated on one thread and freed on another, at which glibc is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DELAY: Duration = Duration::from_secs(5);
/// More than the collector's own timer causes, so that it does not keep an idle agent awake.
const PAUSES_OF_REAL_WORK: u32 = 16;

/// Has what a burst of work leaves behind given back.
#[derive(Default)]
pub struct Collector {
    pauses: AtomicU32,
    is_due: Notify,
}

impl Collector {
    /// A worker has run out of work.
    pub fn note_pause(&self) {
        if self.pauses.fetch_add(1, Relaxed) == PAUSES_OF_REAL_WORK {
            self.is_due.notify_one();
        }
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            self.is_due.notified().await;
            tokio::time::sleep(DELAY).await;
            self.pauses.store(0, Relaxed);
            mimalloc::collect(true);
        }
    }
}
