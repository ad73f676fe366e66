//! The times of a cron trigger.

use std::sync::LazyLock;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Value, json};

use crate::clock::{self, Millis};
use crate::definition::Invalid;
use crate::fault::excerpt;

const MAX_SOURCE_BYTES: usize = 1024;

/// The zones that are built in, so that all nodes agree whatever their machines hold.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub(super) fn compile(source: &str, timezone: Option<&str>) -> Result<Self, Invalid> {
        let name = timezone.map_or("UTC", str::trim);
        let zone = ZONES.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            let problem = format!("`{}` is not a zone such as Europe/Berlin", excerpt(name, 80));
            Invalid::field("timezone", problem)
        })?;
        let invalid = |problem: &str| {
            Invalid::field("cron", format!("not a schedule such as `0 6 * * *`: {problem}"))
        };
        if source.len() > MAX_SOURCE_BYTES {
            return Err(invalid("it is too long"));
        }
        let parser =
            CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true);
        let cron = parser.build().parse(source).map_err(|error| invalid(&error.to_string()))?;
        let schedule = Self { cron, zone };
        schedule
            .last_until(clock::now())
            .or(schedule.next_after(clock::now()))
            .ok_or_else(|| Invalid::field("cron", "no date matches it"))?;
        Ok(schedule)
    }

    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        let next = self.cron.find_next_occurrence(&self.second_of(time)?, false).ok()?;
        Some(next.timestamp().as_millisecond())
    }

    /// The latest of its times that is not after `time`.
    pub fn last_until(&self, time: Millis) -> Option<Millis> {
        let last = self.cron.find_previous_occurrence(&self.second_of(time)?, true).ok()?;
        Some(last.timestamp().as_millisecond())
    }

    /// `$.event` of the run for one of its times.
    pub fn event(&self, due: Millis) -> Value {
        let local = self.second_of(due).map(|time| time.strftime("%FT%T%:z").to_string());
        json!({"scheduled_at": due, "local_time": local, "timezone": self.zone.iana_name()})
    }

    fn second_of(&self, time: Millis) -> Option<ZonedDateTime> {
        Some(
            Timestamp::from_second(time.div_euclid(1000))
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn berlin(cron: &str) -> Schedule {
        Schedule::compile(cron, Some("Europe/Berlin")).unwrap()
    }

    fn millis(time: &str) -> Millis {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    fn times(cron: &str, from: &str) -> Vec<Value> {
        let schedule = berlin(cron);
        std::iter::successors(Some(millis(from)), |time| schedule.next_after(*time))
            .skip(1)
            .take(2)
            .map(|time| schedule.event(time)["local_time"].clone())
            .collect()
    }

    #[test]
    fn six_o_clock_follows_the_wall_clock() {
        assert_eq!(
            times("0 6 * * *", "2026-03-28T00:00Z"),
            ["2026-03-28T06:00:00+01:00", "2026-03-29T06:00:00+02:00"]
        );
    }

    #[test]
    fn a_time_that_is_skipped_fires_after_the_gap() {
        assert_eq!(
            times("30 2 * * *", "2026-03-29T00:00Z"),
            ["2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"]
        );
    }

    #[test]
    fn a_time_that_repeats_fires_once() {
        assert_eq!(
            times("30 2,14 * * *", "2026-10-24T23:00Z"),
            ["2026-10-25T02:30:00+02:00", "2026-10-25T14:30:00+01:00"]
        );
    }

    #[test]
    fn an_hourly_schedule_fires_in_both_passes_of_a_repeated_hour() {
        assert_eq!(
            times("0 * * * *", "2026-10-24T23:30Z"),
            ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"]
        );
    }

    #[test]
    fn what_never_fires_is_refused() {
        for cron in ["", "0 6 * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "@reboot"] {
            assert_eq!(Schedule::compile(cron, None).err().unwrap().field, "cron", "{cron}");
        }
        assert_eq!(Schedule::compile("@daily", Some("Mars")).err().unwrap().field, "timezone");
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn looking_back_and_looking_ahead_agree_around_clock_changes(
            cron in r"(0|30|\*/20) (2|1,2,3|6|\*) \* \* \*",
            change in prop::sample::select(vec!["2026-03-29T01:00Z", "2026-10-25T01:00Z"]),
            offset in -7_200_000..7_200_000_i64,
        ) {
            let (schedule, now) = (berlin(&cron), millis(change) + offset);
            let (last, next) = (schedule.last_until(now).unwrap(), schedule.next_after(now).unwrap());
            prop_assert!(last <= now && now < next);
            prop_assert_eq!(schedule.next_after(last), Some(next));
            prop_assert_eq!(schedule.last_until(next), Some(next));
        }
    }
}
