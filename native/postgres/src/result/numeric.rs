//! `numeric`, digit for digit.

use std::fmt::Write;

use super::Unreadable;
use super::wire::Wire;

/// The value is a row of digits in base 10,000, of which the first has the power `weight`.
pub fn text(mut wire: Wire) -> Result<String, Unreadable> {
    let (_count, weight) = (wire.i16()?, i32::from(wire.i16()?));
    let mut text = String::from(match wire.array()? {
        [0x00, _] => "",
        [0x40, _] => "-",
        [0xD0, _] => return Ok("Infinity".into()),
        [0xF0, _] => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    });
    let decimals = usize::from(u16::from_be_bytes(wire.array()?));
    let (digits, _) = wire.0.as_chunks();
    let digit = |power: i32| {
        let stored = usize::try_from(weight - power).ok().and_then(|index| digits.get(index));
        stored.map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    _ = write!(text, "{}", digit(weight.max(0)));
    for power in (0..weight).rev() {
        _ = write!(text, "{:04}", digit(power));
    }
    if decimals > 0 {
        text.push('.');
        let end = text.len() + decimals;
        for place in 1..=decimals.div_ceil(4) as i32 {
            _ = write!(text, "{:04}", digit(-place));
        }
        text.truncate(end);
    }
    Ok(text)
}
