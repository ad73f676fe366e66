//! Brings the runs of a pipeline to their conversations in the order in which they started, though
//! they run side by side. A run gives up its place as soon as it does anything else that takes time.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Line(Mutex<BTreeMap<u64, Arc<Notify>>>);

/// Dropping it leaves the line.
pub struct Place {
    line: Arc<Line>,
    number: u64,
    is_first: Arc<Notify>,
}

impl Line {
    pub(super) fn join(self: &Arc<Self>) -> Box<Place> {
        let (mut places, is_first) = (self.0.lock(), Arc::new(Notify::new()));
        let last = places.last_key_value().map(|(number, _)| *number);
        if last.is_none() {
            is_first.notify_one();
        }
        let number = last.map_or(0, |last| last + 1);
        places.insert(number, is_first.clone());
        Box::new(Place { line: self.clone(), number, is_first })
    }
}

impl Place {
    pub async fn await_turn(&self) {
        self.is_first.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut places = self.line.0.lock();
        places.remove(&self.number);
        places.values().next().inspect(|first| first.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_that_leaves_early_lets_nobody_overtake() {
        let line = Arc::new(Line::default());
        let has_turn = |place: &Place| place.await_turn().now_or_never().is_some();
        let [first, second, third] = [(); 3].map(|()| line.join());
        drop(second);
        assert!(has_turn(&first) && !has_turn(&third));
        drop(first);
        assert!(has_turn(&third) && !has_turn(&line.join()));
    }
}
