//! Functions on MQTT topics.

use super::lists;
use crate::Term;
use crate::call::{Call, Outcome};

pub fn join<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if !call.has(1) {
        return match call.list(0)? {
            levels if levels.iter().any(Term::is_null) => Err(call.wrong(0, "free of nulls")),
            levels => lists::join(call, b"/", levels),
        };
    }
    match &*call.any_text(0)? {
        [] => Err(call.wrong(0, "a topic")),
        [parent @ .., b'/'] | parent => call.join(b"/", [parent, &call.any_text(1)?]),
    }
}

pub fn split<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call.collect(levels(&call.any_text(0)?).map(|level| match level {
        b"" => Term::Atom(""),
        b"+" => Term::Atom("+"),
        b"#" => Term::Atom("#"),
        name => name.to_vec().into(),
    }))
}

pub fn matches<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(Term::Bool(filter_matches(&call.any_text(0)?, &call.any_text(1)?)))
}

fn filter_matches(topic: &[u8], filter: &[u8]) -> bool {
    let (mut given, mut wanted) = (levels(topic), levels(filter).peekable());
    if topic.starts_with(b"$") && matches!(wanted.peek().copied(), Some(b"+" | b"#")) {
        return false;
    }
    while let Some(want) = wanted.next() {
        if want == b"#" && wanted.peek().is_none() {
            return true;
        }
        if !given.next().is_some_and(|level| want == b"+" || want == level) {
            return false;
        }
    }
    given.next().is_none()
}

fn levels(topic: &[u8]) -> impl Iterator<Item = &[u8]> {
    topic.split(|byte| *byte == b'/')
}
