//! The `regex_*` functions.

use fancy_regex::Captures;

use crate::call::{Call, Outcome};
use crate::pattern::Pattern;
use crate::{Error, Term};

pub fn matches<'a>(call: &Call<'_, 'a>, pattern: &Pattern) -> Outcome<'a> {
    Ok(Term::Bool(pattern.search(call.bytes(0)?, 0, call.budget)?.is_some()))
}

/// The groups of the first match, up to the last one that took part in it.
pub fn extract<'a>(call: &Call<'_, 'a>, pattern: &Pattern) -> Outcome<'a> {
    let Some(found) = pattern.search(call.bytes(0)?, 0, call.budget)? else {
        return Ok(Term::List(Vec::new()));
    };
    let last = (0..found.len()).rfind(|index| found.get(*index).is_some()).unwrap_or(0);
    call.collect((1..=last).map(|index| group(&found, index).to_vec()))
}

pub fn replace<'a>(call: &Call<'_, 'a>, pattern: &Pattern) -> Outcome<'a> {
    let subject = call.bytes(0)?;
    let (mut output, mut copied, mut from) = (Vec::new(), 0, 0);
    while from <= subject.len()
        && let Some(found) = pattern.search(subject, from, call.budget)?
        && let Some(whole) = found.get(0)
    {
        call.append(&mut output, subject.get(copied..whole.start()).unwrap_or_default())?;
        expand(call, &found, &mut output)?;
        copied = whole.end();
        from = whole.end() + usize::from(whole.start() == whole.end());
    }
    call.append(&mut output, &subject[copied..])?;
    Ok(output.into())
}

/// Writes the replacement, in which `&` is the match and `\1`, `\g1` and `\g{1}` are a group.
fn expand(call: &Call, found: &Captures<[u8]>, output: &mut Vec<u8>) -> Result<(), Error> {
    let mut rest = call.bytes(2)?;
    call.budget.spend_matching(rest.len())?;
    let numbered = |text| {
        let (index, after) = super::format::leading_number(text);
        let index = index.ok_or_else(|| call.wrong(2, "a text with a number after each \\g"))?;
        Ok((group(found, index), after))
    };
    loop {
        let (piece, after) = match rest {
            [] => return Ok(()),
            [b'&', after @ ..] => (group(found, 0), after),
            [b'\\', b'g', b'{', after @ ..] => {
                let (piece, after) = numbered(after)?;
                (piece, after.strip_prefix(b"}").unwrap_or(after))
            }
            [b'\\', b'g', _, ..] => numbered(&rest[2..])?,
            [b'\\', b'1'..=b'9', ..] => numbered(&rest[1..])?,
            [b'\\', _, ..] => rest[1..].split_at(1),
            _ => rest.split_at(1),
        };
        call.append(output, piece)?;
        rest = after;
    }
}

fn group<'s>(found: &Captures<'s, [u8]>, index: usize) -> &'s [u8] {
    let group = (index < found.len()).then(|| found.get(index)).flatten();
    group.map_or(b"", |group| group.as_bytes())
}
