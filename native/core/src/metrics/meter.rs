//! Counters and histograms. What succeeds is counted with relaxed atomic adds alone.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::family::{BOUNDED_BUCKETS, BOUNDS, Value};
use crate::fault::Code;

/// A definition's meters, which all its versions share.
pub struct Handle<T>(OnceLock<Arc<T>>);

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T: Default> Handle<T> {
    /// `others` is asked once, for the meters to share; without any, it gets new ones.
    pub fn or_share(&self, others: impl FnOnce() -> Option<Arc<T>>) -> &Arc<T> {
        self.0.get_or_init(|| others().unwrap_or_default())
    }

    pub fn get(&self) -> &Arc<T> {
        self.or_share(|| None)
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        if amount > 0 {
            self.0.fetch_add(amount, Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Histogram {
    /// Not cumulative. The last is for what is above every bound.
    buckets: [Counter; BOUNDED_BUCKETS + 1],
    pub(super) microseconds: Counter,
}

impl Histogram {
    pub fn observe(&self, duration: Duration) {
        self.buckets[BOUNDS.partition_point(|bound| *bound < duration)].add(1);
        self.microseconds.add(duration.as_micros() as u64);
    }

    pub(super) fn count(&self) -> u64 {
        self.buckets.iter().map(Counter::get).sum()
    }

    /// `None` while it is empty.
    pub(super) fn read(&self) -> Option<Value> {
        let mut count = 0;
        let buckets = self.buckets.each_ref().map(|bucket| {
            count += bucket.get();
            count
        });
        let sum = Duration::from_micros(self.microseconds.get());
        (count > 0).then(|| Value::Histogram {
            buckets: buckets[..BOUNDS.len()].into(),
            count,
            sum,
        })
    }
}

/// Failures by their code.
#[derive(Default)]
pub struct Faults(Mutex<BTreeMap<Code, u64>>);

impl Faults {
    pub fn add(&self, code: Code) {
        *self.0.lock().entry(code).or_default() += 1;
    }

    pub(super) fn read(&self) -> BTreeMap<Code, u64> {
        self.0.lock().clone()
    }
}

/// Calls of a tool or of a model.
#[derive(Default)]
pub struct Calls {
    pub(super) succeeded: Counter,
    pub(super) failed: Faults,
    pub duration: Histogram,
}

impl Calls {
    pub fn count(&self, failure: Option<Code>) {
        failure.map_or_else(|| self.succeeded.add(1), |code| self.failed.add(code));
    }
}

/// Attempts of steps that have ended.
#[derive(Clone, Copy, Default)]
pub struct Steps {
    pub completed: u64,
    pub failed: u64,
}

/// What the queue does not count. Dry runs are left out.
#[derive(Default)]
pub struct PipelineMeters {
    pub duration: Histogram,
    pub failures: Faults,
    pub(super) steps_completed: Counter,
    pub(super) steps_failed: Counter,
}

impl PipelineMeters {
    pub fn count_steps(&self, steps: Steps) {
        self.steps_completed.add(steps.completed);
        self.steps_failed.add(steps.failed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_its_bound_and_all_below() {
        let histogram = Histogram::default();
        let durations = [Duration::ZERO, BOUNDS[0], BOUNDS[1], Duration::from_secs(86_400)];
        durations.into_iter().for_each(|duration| histogram.observe(duration));
        let Some(Value::Histogram { buckets, count, sum }) = histogram.read() else { panic!() };
        assert_eq!((&buckets[..3], buckets.last()), (&[2, 3, 3][..], Some(&3)));
        assert_eq!((count, sum), (4, durations.iter().sum()));
    }
}
