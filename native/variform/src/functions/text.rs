//! Functions on UTF-8 text. Lengths and positions count grapheme clusters.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

use crate::Term;
use crate::call::{Call, Outcome};

/// Unicode's Pattern_White_Space, which is what Erlang trims.
const WHITE_SPACE: &str = " \t\n\x0b\x0c\r\u{85}\u{200e}\u{200f}\u{2028}\u{2029}";

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Leading,
    Trailing,
    Both,
}

pub fn ascii<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let first = call.bytes(0)?.first().ok_or_else(|| call.wrong(0, "at least one byte"))?;
    Ok(Term::Int((*first).into()))
}

/// Character by character: Erlang has no rule for a final sigma.
pub fn lower<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(call.text(0)?.chars().flat_map(char::to_lowercase).collect::<String>().into())
}

pub fn reverse<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut end = call.text(0)?.len();
    let mut reversed = vec![0; end];
    // Walking backwards would rescan a run of flags for each of them.
    for cluster in call.text(0)?.graphemes(true) {
        reversed[end - cluster.len()..end].copy_from_slice(cluster.as_bytes());
        end -= cluster.len();
    }
    Ok(reversed.into())
}

pub fn strlen<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(Term::Int(call.text(0)?.graphemes(true).count() as i128))
}

pub fn substr<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let length = if call.has(2) { call.count(2, 0)? } else { usize::MAX };
    call.join(b"", call.text(0)?.graphemes(true).skip(call.count(1, 0)?).take(length))
}

pub fn trim<'a>(call: &Call<'_, 'a>, side: Side) -> Outcome<'a> {
    let text = call.text(0)?;
    let unwanted = if call.has(1) { call.text(1)? } else { WHITE_SPACE };
    let unwanted: BTreeSet<char> = unwanted.chars().collect();
    let mut kept = text
        .grapheme_indices(true)
        .filter(|(_, cluster)| !cluster.chars().all(|part| unwanted.contains(&part)))
        .map(|(start, cluster)| start..start + cluster.len());
    let Some(first) = kept.next() else { return Ok(Term::EMPTY) };
    let start = if side == Side::Trailing { 0 } else { first.start };
    let end =
        if side == Side::Leading { text.len() } else { kept.next_back().unwrap_or(first).end };
    Ok(text[start..end].to_owned().into())
}

pub fn pad<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.text(0)?;
    let width = usize::try_from(call.integer(1)?.max(0)).unwrap_or(usize::MAX);
    let missing = width.saturating_sub(text.graphemes(true).count());
    let before = call.choice(2, &[("trailing", 0), ("leading", missing), ("both", missing / 2)])?;
    let filler = if call.has(3) { call.text(3)? } else { " " };
    call.budget.afford(missing.saturating_mul(filler.len()))?;
    call.join(b"", [&filler.repeat(before), text, &filler.repeat(missing - before)])
}

pub fn unescape<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut rest = call.text(0)?;
    let mut output = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (meaning, length) =
            read_escape(escape).ok_or_else(|| call.wrong(0, "free of unknown escapes"))?;
        output.push_str(plain);
        output.push(meaning);
        rest = &escape[length..];
    }
    Ok((output + rest).into())
}

/// The character that the text after a backslash stands for, and how many bytes say so.
fn read_escape(text: &str) -> Option<(char, usize)> {
    let meaning = match text.chars().next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        itself @ ('\\' | '\'' | '"' | '?') => itself,
        'x' => {
            let end = 1 + text[1..].bytes().take_while(u8::is_ascii_hexdigit).count();
            return Some((char::from_u32(u32::from_str_radix(&text[1..end], 16).ok()?)?, end));
        }
        _ => return None,
    };
    Some((meaning, 1))
}
