//! Comparison and negation.

use std::cmp::Ordering;

use crate::call::{Call, Outcome};
use crate::{Error, Term};

pub fn not<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    match call.args[0] {
        Term::Bool(flag) => Ok(Term::Bool(!flag)),
        _ => call.choice(0, &[("true", "false"), ("false", "true")]).map(Term::from),
    }
}

pub fn name<'a>(order: Ordering) -> Term<'a> {
    Term::Atom(match order {
        Ordering::Less => "lt",
        Ordering::Equal => "eq",
        Ordering::Greater => "gt",
    })
}

pub fn strings(call: &Call) -> Result<Ordering, Error> {
    Ok(call.args[0].to_text()?.cmp(&call.args[1].to_text()?))
}

/// As in EMQX, an integer never equals a float: of `1` and `1.0`, the first given is the greater.
pub fn numbers(call: &Call) -> Result<Ordering, Error> {
    if let Some(index) = call.args.iter().position(|value| approximate(value).is_none()) {
        return Err(call.wrong(index, "a number"));
    }
    let (one, other) = (&call.args[0], &call.args[1]);
    Ok(if one == other { Ordering::Equal } else { scalars(one, other).then(Ordering::Greater) })
}

/// Erlang's order: numbers, then atoms, then strings.
pub fn scalars(one: &Term, other: &Term) -> Ordering {
    match (approximate(one), approximate(other)) {
        (Some(left), Some(right)) => left.total_cmp(&right).then_with(|| {
            // They round to the same float, so they have the same sign.
            let (one, other) = (whole_digits(one), whole_digits(other));
            let magnitude = (one.len(), &one).cmp(&(other.len(), &other));
            if left < 0.0 { magnitude.reverse() } else { magnitude }
        }),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => {
            let is_string = |term: &Term| matches!(term, Term::Bytes(_));
            (is_string(one), one.to_text().ok()).cmp(&(is_string(other), other.to_text().ok()))
        }
    }
}

/// The nearest float, with one zero. Only as many digits are read as can make a finite one.
fn approximate(number: &Term) -> Option<f64> {
    match number {
        Term::Int(integer) => Some(*integer as f64),
        Term::BigInt(digits) => digits.get(..400).unwrap_or(digits).parse().ok(),
        Term::Float(float) => Some(float + 0.0),
        _ => None,
    }
}

fn whole_digits<'t>(number: &'t Term) -> std::borrow::Cow<'t, [u8]> {
    match number {
        Term::Float(float) => format!("{:.0}", float + 0.0).into_bytes().into(),
        integer => integer.to_text().unwrap_or_default(),
    }
}
