//! Arithmetic as a person expects it. JSON has one kind of number, and a device sends 21 for 21.0,
//! so integers and decimals mix and `7 / 2` is 3.5, where plain CEL would refuse or give 3.

use cel::{Context, DeclarationError, ExecutionError, ResolveResult, Value};

use super::convert::{OVERDRAWN, charge};

/// Passes its argument through, counting it against the evaluation's allowance.
pub const COUNT: &str = "@count";

pub fn replacement(operator: &str) -> Option<&'static str> {
    [
        ("_+_", "@add"),
        ("_-_", "@subtract"),
        ("_*_", "@multiply"),
        ("_/_", "@divide"),
        ("_%_", "@remainder"),
    ]
    .into_iter()
    .find_map(|(theirs, ours)| (theirs == operator).then_some(ours))
}

pub fn declare(context: &mut Context) -> Result<(), DeclarationError> {
    context.add_function(COUNT, count)?;
    context.add_function("@add", |left: Value, right: Value| match decimals(&left, &right) {
        Some((left, right)) => Ok(Value::Float(left + right)),
        None => count(left)? + count(right)?,
    })?;
    context.add_function("@subtract", |left: Value, right: Value| {
        match decimals(&left, &right) {
            Some((left, right)) => Ok(Value::Float(left - right)),
            None => left - right,
        }
    })?;
    context.add_function("@multiply", |left: Value, right: Value| {
        match decimals(&left, &right) {
            Some((left, right)) => Ok(Value::Float(left * right)),
            None => left * right,
        }
    })?;
    context.add_function("@remainder", |left: Value, right: Value| {
        match decimals(&left, &right) {
            Some((left, right)) => Ok(Value::Float(left % right)),
            None => left % right,
        }
    })?;
    context.add_function("@divide", |left: Value, right: Value| {
        let is_exact = matches!((&left, &right), (Value::Int(left), Value::Int(right)) if left.checked_rem(*right) == Some(0));
        match decimal(&left).zip(decimal(&right)) {
            Some((_, 0.0)) => Err(ExecutionError::DivisionByZero(left)),
            Some((left, right)) if !is_exact => Ok(Value::Float(left / right)),
            _ => left / right,
        }
    })
}

fn count(value: Value) -> ResolveResult {
    charge(&value).map(|()| value).ok_or(OVERDRAWN)
}

/// Two numbers, unless they are integers of one kind.
fn decimals(left: &Value, right: &Value) -> Option<(f64, f64)> {
    let are_integers =
        matches!((left, right), (Value::Int(_), Value::Int(_)) | (Value::UInt(_), Value::UInt(_)));
    decimal(left).zip(decimal(right)).filter(|_| !are_integers)
}

fn decimal(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(number) => Some(number as f64),
        Value::UInt(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    }
}
