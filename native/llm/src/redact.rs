//! Makes a provider's words fit for frames and logs: one short line, without the key.

const MAX_BYTES: usize = 1000;
const MASK: &str = "[redacted]";
/// A run this long that also occurs in the key is hidden, so that a key which the server cut short
/// or escaped is caught too.
const TELLING_BYTES: usize = 12;
/// A key shorter than this is a placeholder such as `x`, and is hidden only as a whole word.
const REAL_KEY_BYTES: usize = 6;

pub fn publishable(message: &str, key: &str) -> String {
    let message = message[..message.floor_char_boundary(4 * MAX_BYTES)].replace("\\/", "/");
    let masked = mask(&message, key.trim().as_bytes());
    let words: Vec<&str> = masked
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let mut line = words.join(" ");
    if line.len() > MAX_BYTES {
        line.truncate(line.floor_char_boundary(MAX_BYTES));
        line.push('…');
    }
    line
}

fn mask(message: &str, key: &[u8]) -> String {
    let bytes = message.as_bytes();
    let width = key.len().clamp(1, TELLING_BYTES);
    let is_in_word = |position: usize| bytes.get(position).is_some_and(u8::is_ascii_alphanumeric);
    let mut hidden = vec![false; bytes.len()];
    for (start, run) in bytes.windows(width).enumerate() {
        let counts = key.len() >= REAL_KEY_BYTES
            || !(is_in_word(start.wrapping_sub(1)) || is_in_word(start + width));
        if counts && key.windows(width).any(|part| part == run) {
            hidden[start..start + width].fill(true);
        }
    }
    let mut masked = String::new();
    for (position, character) in message.char_indices() {
        if !hidden[position] {
            masked.push(character);
        } else if !masked.ends_with(MASK) {
            masked.push_str(MASK);
        }
    }
    masked
}
