//! Dates and times in RFC 3339, and intervals in ISO 8601. What they cannot say is `None`:
//! infinities, years outside 1 to 9999, and 24:00.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

const EPOCH: DateTime = civil::datetime(2000, 1, 1, 0, 0, 0, 0);
const MICROS_IN_SECOND: i64 = 1_000_000;
const MICROS_IN_DAY: i64 = 86_400 * MICROS_IN_SECOND;

fn after_epoch(micros: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(micros)).ok().filter(|moment| moment.year() > 0)
}

pub fn timestamp(micros: i64) -> Option<String> {
    after_epoch(micros).map(|moment| format!("{moment}Z"))
}

pub fn date(days: i32) -> Option<String> {
    Some(after_epoch(MICROS_IN_DAY.checked_mul(days.into())?)?.date().to_string())
}

pub fn time(micros: i64) -> Option<String> {
    after_epoch(micros).filter(|_| micros < MICROS_IN_DAY).map(|moment| moment.time().to_string())
}

pub fn zoned_time(micros: i64, seconds_west: i32) -> Option<String> {
    let sign = if seconds_west > 0 { '-' } else { '+' };
    let minutes = (seconds_west % 60 == 0).then_some(seconds_west.unsigned_abs() / 60)?;
    Some(format!("{}{sign}{:02}:{:02}", time(micros)?, minutes / 60, minutes % 60))
}

/// As PostgreSQL writes and reads it, with a sign on each part that is negative.
pub fn interval(micros: i64, days: i32, months: i32) -> Option<String> {
    // The infinities of PostgreSQL 17.
    if let (i64::MAX, i32::MAX, i32::MAX) | (i64::MIN, i32::MIN, i32::MIN) = (micros, days, months)
    {
        return None;
    }
    let part = |count: i64, unit| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let (months, minutes) = (i64::from(months), micros / (60 * MICROS_IN_SECOND));
    let date = [part(months / 12, 'Y'), part(months % 12, 'M'), part(days.into(), 'D')].concat();
    let mut time = part(minutes / 60, 'H') + &part(minutes % 60, 'M');
    let rest = micros % (60 * MICROS_IN_SECOND);
    if rest != 0 || (date.is_empty() && time.is_empty()) {
        time += &format!("{}S", rest as f64 / MICROS_IN_SECOND as f64);
    }
    Some(format!("P{date}{}{time}", if time.is_empty() { "" } else { "T" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_infinite_interval_is_left_to_the_server() {
        assert_eq!(interval(i64::MAX, i32::MAX, i32::MAX), None);
        assert_eq!(interval(i64::MIN, i32::MIN, i32::MIN), None);
        assert_eq!(interval(0, i32::MAX, 0).as_deref(), Some("P2147483647D"));
    }
}
