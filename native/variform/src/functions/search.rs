//! Functions that look for one string in another, byte by byte.

use memchr::memmem;

use crate::Term;
use crate::call::{Call, Outcome};

#[derive(Clone, Copy)]
enum Occurrence {
    All,
    First,
    Last,
}
use Occurrence::{All, First, Last};

pub fn find<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (subject, needle) = (call.bytes(0)?, call.bytes(1)?);
    let start = match call.choice(2, &[("leading", First), ("trailing", Last)])? {
        Last if !needle.is_empty() => memmem::rfind(subject, needle),
        _ => memmem::find(subject, needle),
    };
    Ok(start.map_or(Term::EMPTY, |start| subject[start..].to_vec().into()))
}

pub fn replace<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let at = call.choice(3, &[("all", All), ("leading", First), ("trailing", Last)])?;
    call.join(call.bytes(2)?, pieces(call.bytes(0)?, call.bytes(1)?, at))
}

pub fn rm_prefix<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let subject = call.bytes(0)?;
    Ok(subject.strip_prefix(call.bytes(1)?).unwrap_or(subject).to_vec().into())
}

pub fn split<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let options = [
        ("all", (All, false)),
        ("notrim", (All, true)),
        ("leading", (First, false)),
        ("leading_notrim", (First, true)),
        ("trailing", (Last, false)),
        ("trailing_notrim", (Last, true)),
    ];
    let (at, keep_empty) = call.choice(2, &options)?;
    let pieces = pieces(call.bytes(0)?, call.bytes(1)?, at);
    call.collect(pieces.filter(|piece| keep_empty || !piece.is_empty()).map(<[u8]>::to_vec))
}

pub fn tokens<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let line_ends: &[u8] = if call.has(2) { call.choice(2, &[("nocrlf", b"\r\n")])? } else { b"" };
    let mut separates = [false; 256];
    for byte in call.bytes(1)?.iter().chain(line_ends) {
        separates[usize::from(*byte)] = true;
    }
    let pieces = call.bytes(0)?.split(|byte| separates[usize::from(*byte)]);
    call.collect(pieces.filter(|piece| !piece.is_empty()).map(<[u8]>::to_vec))
}

/// What lies around the chosen occurrences of `separator`. An empty separator occurs nowhere.
fn pieces<'s>(
    subject: &'s [u8],
    separator: &'s [u8],
    at: Occurrence,
) -> impl Iterator<Item = &'s [u8]> {
    let ends: Box<dyn Iterator<Item = usize>> = match at {
        _ if separator.is_empty() => Box::new(std::iter::empty()),
        All => Box::new(memmem::find_iter(subject, separator)),
        First => Box::new(memmem::find(subject, separator).into_iter()),
        Last => Box::new(memmem::rfind(subject, separator).into_iter()),
    };
    let mut start = 0;
    ends.chain([subject.len()])
        .map(move |end| &subject[std::mem::replace(&mut start, end + separator.len())..end])
}
