//! Wall-clock time, which unlike an `Instant` can be stored and sent to another node.

use std::time::Duration;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn after(time: Millis, milliseconds: u64) -> Millis {
    time.saturating_add_unsigned(milliseconds)
}

/// The time left, which is zero once `time` has passed.
pub fn until(time: Millis) -> Duration {
    Duration::from_millis(time.saturating_sub(now()).try_into().unwrap_or(0))
}

/// How long to sleep towards `time` before looking again: a sleep does not follow the wall clock
/// when that is set.
pub fn nap(time: Millis) -> Duration {
    until(time).min(Duration::from_secs(30))
}
