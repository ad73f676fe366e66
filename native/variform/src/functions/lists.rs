//! Functions on lists. Positions count from 1.

use super::compare;
use crate::call::{Call, Outcome};
use crate::{Error, Term};

pub fn concat<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    join(call, b"", if call.has(1) { &call.args } else { call.list(0)? })
}

pub fn join_to_string<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if call.has(1) {
        join(call, call.bytes(0)?, call.list(1)?)
    } else {
        join(call, b", ", call.list(0)?)
    }
}

pub fn join<'a>(call: &Call<'_, 'a>, separator: &[u8], items: &[Term]) -> Outcome<'a> {
    call.join(separator, items.iter().map(Term::to_text).collect::<Result<Vec<_>, _>>()?)
}

/// Takes its position as a number or as a string, and is empty past the end.
pub fn nth<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let position = match call.text(0).ok().and_then(|text| text.parse().ok()) {
        Some(position @ 1..) => position,
        _ => call.count(0, 1)?,
    };
    Ok(call.list(1)?.get(position - 1).cloned().unwrap_or(Term::EMPTY))
}

pub fn existing_nth<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call.list(1)?.get(call.count(0, 1)? - 1).cloned().ok_or_else(|| too_short(call, 1))
}

pub fn append<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(Term::List([call.list(0)?, call.list(1)?].concat()))
}

pub fn last<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call.list(0)?.last().cloned().ok_or_else(|| too_short(call, 0))
}

pub fn droplast<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (_, rest) = call.list(0)?.split_last().ok_or_else(|| too_short(call, 0))?;
    Ok(Term::List(rest.to_vec()))
}

pub fn nthtail<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let rest = call.list(1)?.get(call.count(0, 0)?..).ok_or_else(|| too_short(call, 1))?;
    Ok(Term::List(rest.to_vec()))
}

pub fn sublist<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let skipped = if call.has(2) { call.count(1, 1)? - 1 } else { 0 };
    let length = call.count(call.args.len() - 1, 0)?;
    call.collect(call.list(0)?.iter().skip(skipped).take(length).cloned())
}

pub fn min<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    sorted(call)?.into_iter().next().ok_or_else(|| too_short(call, 0))
}

pub fn max<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    unique(call)?.pop().ok_or_else(|| too_short(call, 0))
}

pub fn usort<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    unique(call).map(Term::List)
}

pub fn sorted<'a>(call: &Call<'_, 'a>) -> Result<Vec<Term<'a>>, Error> {
    let mut items = call.list(0)?.to_vec();
    if items.iter().any(|item| matches!(item, Term::List(_) | Term::Map | Term::Object(_))) {
        return Err(call.wrong(0, "a list with no list or map in it"));
    }
    items.sort_by(compare::scalars);
    Ok(items)
}

fn unique<'a>(call: &Call<'_, 'a>) -> Result<Vec<Term<'a>>, Error> {
    let mut items = sorted(call)?;
    items.dedup_by(|one, other| compare::scalars(one, other).is_eq());
    Ok(items)
}

fn too_short(call: &Call, index: usize) -> Error {
    call.wrong(index, "a longer list")
}
