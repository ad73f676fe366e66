//! Functions whose result does not follow from their arguments.

use std::time::UNIX_EPOCH;

use crate::Term;
use crate::call::{Call, Outcome};

const LETTERS: usize = 52;
const LETTERS_AND_DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Only variables that the operator has named `EMQXVAR_*` can be read.
pub fn getenv<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let value = std::env::var_os(format!("EMQXVAR_{}", call.text(0)?));
    Ok(value.unwrap_or_default().into_encoded_bytes().into())
}

pub fn rand_int<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(Term::Int(rand::random_range(1..=call.count(0, 1)?) as i128))
}

/// Starts with a letter.
pub fn rand_str<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let length = call.count(0, 1)?;
    call.budget.afford(length)?;
    let character = |position| {
        let choices = if position == 0 { LETTERS } else { LETTERS_AND_DIGITS.len() };
        LETTERS_AND_DIGITS[rand::random_range(0..choices)]
    };
    Ok((0..length).map(character).collect::<Vec<_>>().into())
}

pub fn unix_ms() -> i128 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i128
}
