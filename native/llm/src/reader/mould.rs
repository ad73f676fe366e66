//! Most servers wrap each piece of text in the same JSON. Comparing that with the last event's
//! costs a fraction of parsing it again.

/// An event that only added text, less that text.
#[derive(Default)]
pub struct Mould {
    /// Ends with the string's opening quote.
    before: String,
    /// Starts with its closing quote.
    after: String,
}

impl Mould {
    /// `string` is a part of `event`, with its quotes.
    pub fn take_from(&mut self, event: &str, string: &str) {
        let start = string.as_ptr().addr() - event.as_ptr().addr();
        event[..=start].clone_into(&mut self.before);
        event[start + string.len() - 1..].clone_into(&mut self.after);
    }

    /// The text of an event that differs in nothing else, unless it needs decoding.
    pub fn text_in<'a>(&self, event: &'a str) -> Option<&'a str> {
        let text = event.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        text.bytes().all(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).then_some(text)
    }
}
