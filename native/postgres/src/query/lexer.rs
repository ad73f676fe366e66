//! As much of PostgreSQL's lexical structure as it takes to know what is quoted.

#[derive(Clone, Copy)]
pub enum Token<'a> {
    /// White space or a comment.
    Blank,
    Semicolon,
    /// What stands between `${` and `}`.
    Placeholder(&'a str),
    Other,
}

/// The token that `sql`, which is not empty, starts with, and its length in bytes.
pub fn next(sql: &str) -> Result<(Token<'_>, usize), &'static str> {
    let bytes = sql.as_bytes();
    let other = |length: Option<usize>| length.map(|length| (Token::Other, length));
    let token = match bytes {
        [b';', ..] => Some((Token::Semicolon, 1)),
        [b'-', b'-', ..] => Some((Token::Blank, sql.find(['\n', '\r']).unwrap_or(sql.len()))),
        [b'/', b'*', ..] => comment(bytes).map(|length| (Token::Blank, length)),
        [b'\'' | b'"', ..] => other(sql[1..].find(&sql[..1]).map(|end| end + 2)),
        [b'e' | b'E', b'\'', ..] => other(escaped_string(bytes)),
        [b'$', b'{', ..] => sql.find('}').map(|end| (Token::Placeholder(&sql[2..end]), end + 1)),
        [b'$', b'0'..=b'9', ..] => return Err("write parameters as ${name}, not as $1"),
        [b'$', ..] => other(dollar_quoted(sql)),
        [first, ..] if first.is_ascii_whitespace() => Some((Token::Blank, 1)),
        [first, ..] if !first.is_ascii_digit() => other(Some(word(bytes).max(1))),
        _ => other(Some(1)),
    };
    token.ok_or("a quote, a comment or a `${` is not closed")
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// A `$` within a word is part of it, and opens no quote.
fn word(sql: &[u8]) -> usize {
    let continues =
        |at: &usize| in_word(sql[*at]) || (sql[*at] == b'$' && sql.get(at + 1) != Some(&b'{'));
    (0..sql.len()).take_while(continues).count()
}

/// Comments nest.
fn comment(sql: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match sql.get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

/// `E'…'`, in which a backslash hides a quote. Another `'…'` on a later line continues it.
fn escaped_string(sql: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        at += match sql.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => 2,
            [b'\'', rest @ ..] => match rest.trim_ascii_start() {
                next @ [b'\'', ..] => rest.len() - next.len() + 2,
                _ => return Some(at + 1),
            },
            _ => 1,
        };
    }
}

/// `$tag$…$tag$`, or a lone `$`.
fn dollar_quoted(sql: &str) -> Option<usize> {
    let tag_end = 1 + sql.bytes().skip(1).take_while(|byte| in_word(*byte)).count();
    if !sql[tag_end..].starts_with('$') {
        return Some(1);
    }
    let (tag, rest) = sql.split_at(tag_end + 1);
    rest.find(tag).map(|end| end + 2 * tag.len())
}
