//! Finds runs in the segments, while more are being written.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use uuid::Uuid;

use super::Recorded;
use super::card::{Card, Sieve};
use super::segment::{Reader, Segment};
use super::summary::{Filter, Status, Summary};
use crate::clock::Millis;

/// The archive at one moment.
pub struct View {
    pub(super) segments: Vec<Segment>,
    /// Runs that ended by then have expired.
    pub(super) horizon: Millis,
}

/// Where a run's card is.
pub struct Place(Segment, usize);

impl Place {
    /// Takes the run out of the history.
    pub fn strike_out(&self) -> io::Result<()> {
        self.0.strike_out(self.1)
    }
}

impl View {
    pub fn page(&self, filter: &Filter, limit: usize) -> io::Result<Vec<Summary>> {
        self.newest(filter, limit, |reader, card, _| {
            reader.summary(card).filter(|summary| filter.admits(summary))
        })
    }

    pub fn find(&self, iid: Uuid) -> io::Result<Option<(Recorded, Place)>> {
        let filter = Filter::of(iid.as_u128()..iid.as_u128().saturating_add(1));
        let found = self.newest(&filter, 1, |reader, card, number| {
            Some((reader.run(card)?, Place(reader.segment.clone(), number)))
        });
        Ok(found?.pop())
    }

    /// Leaves out dry runs and direct calls.
    pub fn real_runs(&self, filter: &Filter) -> io::Result<Vec<Uuid>> {
        self.newest(filter, usize::MAX, |reader, card, _| {
            let summary = card.is_real_run.then(|| reader.summary(card))??;
            filter.admits(&summary).then_some(summary.iid)
        })
    }

    /// What `read` makes of the newest runs that it takes, newest first. A run that was recorded
    /// twice, as a kill can have it, counts as it ended last.
    fn newest<T>(
        &self,
        filter: &Filter,
        limit: usize,
        read: impl Fn(&Reader, &Card, usize) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let (sieve, mut wanted) = (Sieve::new(filter), filter.iids.clone());
        let mut found: BTreeMap<u128, (Millis, T)> = BTreeMap::new();
        let (mut open, mut bytes) = (None::<Reader>, Vec::new());
        for (segment, zone) in self.zones(filter) {
            if segment.zones[zone].end <= wanted.start {
                break;
            }
            let reader = match open.take().filter(|open| std::ptr::eq(open.segment, segment)) {
                Some(reader) => open.insert(reader),
                None => match Reader::open(segment) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    reader => open.insert(reader?),
                },
            };
            let first = reader.zone(zone, &mut bytes)?;
            for (number, bytes) in bytes.as_chunks().0.iter().enumerate().rev() {
                if let Some(card) = Card::read(bytes)
                    && sieve.passes(&card)
                    && wanted.contains(&card.iid)
                    && card.ended_at > found.get(&card.iid).map_or(self.horizon, |twin| twin.0)
                    && let Some(item) = read(reader, &card, first + number)
                {
                    found.insert(card.iid, (card.ended_at, item));
                    if found.len() > limit {
                        found.pop_first();
                    }
                    if found.len() == limit {
                        wanted.start = found.keys().next().copied().unwrap_or(u128::MAX);
                    }
                }
            }
        }
        Ok(found.into_values().rev().map(|(_, item)| item).collect())
    }

    /// The zones that could hold a match, by their newest run.
    fn zones(&self, filter: &Filter) -> Vec<(&Segment, usize)> {
        let could_hold = |segment: &&Segment| {
            filter.status.is_none_or(|status| {
                status.has_ended() && segment.holds_failures == (status != Status::Completed)
            })
        };
        let mut zones: Vec<_> = (self.segments.iter().filter(could_hold))
            .flat_map(|segment| (0..segment.zones.len()).map(move |zone| (segment, zone)))
            .filter(|(segment, zone)| segment.zones[*zone].start < filter.iids.end)
            .collect();
        zones.sort_unstable_by_key(|(segment, zone)| Reverse(segment.zones[*zone].end));
        zones
    }
}
