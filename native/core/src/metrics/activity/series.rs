//! What one pipeline did over time, in a fixed number of bars for each period.

use std::collections::VecDeque;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::clock::Millis;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Period {
    Quarter,
    Hour,
    Day,
    Week,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    /// Those that ended, however they did.
    pub runs: u64,
    pub failures: u64,
    /// Of all `runs` together.
    pub duration_ms: u64,
    pub tokens: u64,
    /// The longest that the queue was seen to be.
    pub queue: u64,
}

/// For each period, the bars that are not empty, each with its start.
#[derive(Default, Serialize, Deserialize)]
pub struct Series([VecDeque<(Millis, Bar)>; Period::ALL.len()]);

impl Period {
    const ALL: [Self; 4] = [Self::Quarter, Self::Hour, Self::Day, Self::Week];

    /// The width of its bars, and their number.
    pub fn shape(self) -> (Millis, Millis) {
        match self {
            Self::Quarter => (30_000, 30),
            Self::Hour => (120_000, 30),
            Self::Day => (3_600_000, 24),
            Self::Week => (21_600_000, 28),
        }
    }

    /// The start of the first bar, where the last one holds `now`.
    pub fn since(self, now: Millis) -> Millis {
        let (width, bars) = self.shape();
        (now / width + 1 - bars) * width
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let index = ["15m", "1h", "1d", "7d"].iter().position(|known| *known == name);
        index.map(|index| Self::ALL[index]).ok_or("must be 15m, 1h, 1d or 7d")
    }
}

impl Bar {
    /// Adds what happened elsewhere at the same time.
    pub fn add(&mut self, other: Self) {
        self.runs += other.runs;
        self.failures += other.failures;
        self.duration_ms += other.duration_ms;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.queue += other.queue;
    }

    /// Adds what happened next.
    pub fn extend(&mut self, next: Self) {
        let queue = self.queue.max(next.queue);
        self.add(next);
        self.queue = queue;
    }

    /// What these totals have gained. The queue is a level, and stays.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            runs: self.runs.saturating_sub(earlier.runs),
            failures: self.failures.saturating_sub(earlier.failures),
            duration_ms: self.duration_ms.saturating_sub(earlier.duration_ms),
            tokens: self.tokens.saturating_sub(earlier.tokens),
            queue: self.queue,
        }
    }
}

impl Series {
    pub fn record(&mut self, now: Millis, news: Bar) {
        for (period, bars) in Period::ALL.into_iter().zip(&mut self.0) {
            let start = now - now % period.shape().0;
            match bars.back_mut() {
                // A later one, if the clock was set back.
                Some((last, bar)) if *last >= start => bar.extend(news),
                _ => bars.push_back((start, news)),
            }
            while bars.pop_front_if(|(start, _)| *start < period.since(now)).is_some() {}
        }
    }

    /// The bars that are not empty, each with its place in the period that starts at `since`.
    pub fn bars(&self, period: Period, since: Millis) -> impl Iterator<Item = (usize, Bar)> {
        let (width, count) = period.shape();
        let placed =
            self.0[period as usize].iter().map(move |(at, bar)| ((at - since) / width, bar));
        placed.filter(move |(at, _)| (0..count).contains(at)).map(|(at, bar)| (at as usize, *bar))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn each_period_holds_its_own_runs_and_no_more_bars(pauses in prop::collection::vec(prop_oneof![0..60_000i64, 0..30_000_000i64], 1..200)) {
            let (mut series, mut now, mut times) = (Series::default(), 1_800_000_000_000, Vec::new());
            for pause in pauses {
                now += pause;
                times.push(now);
                series.record(now, Bar { runs: 1, queue: 7, ..Bar::default() });
            }
            for period in Period::ALL {
                let since = period.since(now);
                let runs: u64 = series.bars(period, since).map(|(_, bar)| bar.runs).sum();
                prop_assert_eq!(runs as usize, times.iter().filter(|time| **time >= since).count());
                prop_assert!(series.bars(period, since).all(|(_, bar)| bar.queue == 7));
                prop_assert!(series.0[period as usize].len() as i64 <= period.shape().1);
            }
        }
    }
}
