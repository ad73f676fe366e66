//! The counts of events that have not, or not yet, started a run of their own.

use crate::run::queue::Counts;

/// Why an event starts no run of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Filtered,
    MissingField,
    Invalid,
    Merged,
    Dropped,
    Duplicate,
    Throttled,
}

/// A change of one pipeline's counts.
#[derive(Default)]
pub struct Tally {
    pub fates: Vec<Fate>,
    /// How many more events the keys hold.
    pub held: i64,
}

impl Fate {
    pub fn count(self, counts: &mut Counts) {
        let (sum, detail) = match self {
            Self::Filtered => (&mut counts.filtered, None),
            Self::MissingField => (&mut counts.filtered, Some(&mut counts.missing_field)),
            Self::Invalid => (&mut counts.filtered, Some(&mut counts.invalid)),
            Self::Merged => (&mut counts.merged, None),
            Self::Dropped => (&mut counts.dropped, None),
            Self::Duplicate => (&mut counts.dropped, Some(&mut counts.duplicates)),
            Self::Throttled => (&mut counts.dropped, Some(&mut counts.throttled)),
        };
        [&mut counts.received, sum].into_iter().chain(detail).for_each(|count| *count += 1);
    }
}

impl Tally {
    pub fn apply(&self, counts: &mut Counts) {
        self.fates.iter().for_each(|fate| fate.count(counts));
        for count in [&mut counts.received, &mut counts.waiting, &mut counts.held] {
            *count = count.saturating_add_signed(self.held);
        }
    }
}
