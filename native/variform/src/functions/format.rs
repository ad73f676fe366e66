//! `sprintf_s`: the everyday part of Erlang's `io:format`, `~Width.Precision.PadControl`.

use crate::Term;
use crate::call::{Call, Outcome};

/// No control needs a longer number, and none may allocate more than this.
const MAX_FIELD: usize = 1024;

pub fn sprintf_s<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (mut rest, mut values) = (call.bytes(0)?, call.list(1)?.iter());
    let mismatch = || call.wrong(0, "a format whose ~s, ~b, ~f, ~c, ~p and ~w fit the values");
    let mut output = Vec::new();
    while let Some(tilde) = memchr::memchr(b'~', rest) {
        call.append(&mut output, &rest[..tilde])?;
        let (field, after) = Field::read(&rest[tilde + 1..]).ok_or_else(mismatch)?;
        let text = match field.control {
            b'~' => Some(b"~".to_vec()),
            b'n' => Some(b"\n".to_vec()),
            _ => values.next().and_then(|value| field.text(value)),
        };
        call.append(&mut output, &field.fit(text.ok_or_else(mismatch)?))?;
        rest = after;
    }
    call.append(&mut output, rest)?;
    if values.next().is_none() { Ok(output.into()) } else { Err(mismatch()) }
}

/// The decimal number that `text` starts with, and what follows it.
pub fn leading_number(text: &[u8]) -> (Option<usize>, &[u8]) {
    let (digits, rest) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()), rest)
}

struct Field {
    left_aligned: bool,
    width: Option<usize>,
    precision: Option<usize>,
    filler: u8,
    control: u8,
}

impl Field {
    fn read(text: &[u8]) -> Option<(Field, &[u8])> {
        let left_aligned = text.starts_with(b"-");
        let (width, rest) = leading_number(&text[usize::from(left_aligned)..]);
        let (precision, rest) = rest.strip_prefix(b".").map_or((None, rest), leading_number);
        let (filler, rest) = match rest {
            [b'.', filler, rest @ ..] => (*filler, rest),
            _ => (b' ', rest),
        };
        let (&control, rest) = rest.strip_prefix(b"t").unwrap_or(rest).split_first()?;
        let field = Field { left_aligned, width, precision, filler, control };
        (width.max(precision) <= Some(MAX_FIELD)).then_some((field, rest))
    }

    fn text(&self, value: &Term) -> Option<Vec<u8>> {
        let text = match (self.control, value) {
            (b's', Term::Bytes(_) | Term::Atom(_) | Term::Bool(_) | Term::Null) => {
                let mut text = value.to_text().ok()?.into_owned();
                text.resize(self.precision.unwrap_or(text.len()), self.filler);
                return Some(text);
            }
            (b'c', Term::Int(code)) => return Some(vec![*code as u8; self.width.unwrap_or(1)]),
            (b'b', Term::Int(integer)) => in_base(*integer, self.precision.unwrap_or(10))?,
            (b'B', Term::Int(integer)) => {
                in_base(*integer, self.precision.unwrap_or(10))?.to_uppercase()
            }
            (b'b' | b'B', Term::BigInt(digits)) if self.precision.is_none() => digits.to_string(),
            (b'f', Term::Float(float)) => format!("{float:.*}", self.precision.unwrap_or(6)),
            (b'p' | b'w', Term::Float(float)) => format!("{float:?}"),
            (b'p' | b'w', Term::Int(_) | Term::BigInt(_) | Term::Bool(_) | Term::Null) => {
                return Some(value.to_text().ok()?.into_owned());
            }
            (b'p', Term::Bytes(bytes)) if bytes.is_empty() => "<<>>".into(),
            (b'p', Term::Bytes(bytes)) => format!("<<{:?}>>", str::from_utf8(bytes).ok()?),
            _ => return None,
        };
        Some(text.into_bytes())
    }

    /// A string that is too long for its field is cut; any other value becomes stars.
    fn fit(&self, mut text: Vec<u8>) -> Vec<u8> {
        let Some(width) = self.width.filter(|_| self.control != b'p') else { return text };
        if text.len() > width && self.control != b's' {
            return vec![b'*'; width];
        }
        let padding = width.saturating_sub(text.len());
        text.resize(width, self.filler);
        text.rotate_right(if self.left_aligned { 0 } else { padding });
        text
    }
}

/// Lower-case digits in a base from 2 to 36.
pub fn in_base(integer: i128, base: usize) -> Option<String> {
    let base = (2..=36).contains(&base).then_some(base as u128)?;
    let quotients = std::iter::successors(Some(integer.unsigned_abs()), |rest| {
        Some(rest / base).filter(|rest| *rest > 0)
    });
    let digits: Vec<_> =
        quotients.filter_map(|rest| char::from_digit((rest % base) as u32, 36)).collect();
    Some((integer < 0).then_some('-').into_iter().chain(digits.into_iter().rev()).collect())
}
