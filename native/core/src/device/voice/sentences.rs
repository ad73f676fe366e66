//! Cuts an answer into sentences while it is being written.

/// Text without an end is cut near here, well within what a speech endpoint takes.
const LONGEST_BYTES: usize = 600;
const ABBREVIATIONS: [&str; 9] = ["mr", "mrs", "ms", "dr", "st", "vs", "e.g", "i.e", "approx"];

#[derive(Default)]
pub struct Sentences(String);

impl Sentences {
    /// The sentences that this piece completes.
    pub fn push(&mut self, piece: &str) -> Vec<String> {
        let mut complete = Vec::new();
        for character in piece.chars() {
            let is_long = |bytes| self.0.len() >= bytes;
            let ends = match character {
                '\n' | '。' | '！' | '？' | '।' => true,
                _ if character.is_whitespace() => is_long(LONGEST_BYTES / 2) || self.has_stop(),
                _ => is_long(LONGEST_BYTES),
            };
            self.0.push(character);
            complete.extend(ends.then(|| self.finish()).flatten());
        }
        // The model may pause here. After a digit, the stop may yet turn out to be a decimal point.
        let before_stop = self.0.strip_suffix(['.', '!', '?']).unwrap_or_default();
        if before_stop.ends_with(char::is_alphabetic) && self.has_stop() {
            complete.extend(self.finish());
        }
        complete
    }

    /// What is left, unless there is nothing to say in it.
    pub fn finish(&mut self) -> Option<String> {
        let text = std::mem::take(&mut self.0);
        text.contains(char::is_alphanumeric).then(|| text.trim().to_owned())
    }

    fn has_stop(&self) -> bool {
        let text = self.0.trim_end_matches(['"', '\'', '”', '’', ')', '*']);
        let Some(before) = text.strip_suffix('.') else {
            return text.ends_with(['!', '?', '…', '؟']);
        };
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_item_number = before.trim_start().parse::<u8>().is_ok();
        let is_initial = word.len() == 1 && word.starts_with(char::is_alphabetic);
        !(is_item_number
            || is_initial
            || ABBREVIATIONS.iter().any(|it| it.eq_ignore_ascii_case(word)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cut<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut sentences = Sentences::default();
        let complete: Vec<_> = pieces.into_iter().flat_map(|piece| sentences.push(piece)).collect();
        complete.into_iter().chain(sentences.finish()).collect()
    }

    #[test]
    fn a_stop_inside_a_sentence_does_not_end_it() {
        let pieces = ["Dr.", " Wu set 21.", "5 degrees. Good", "?", "\n1. 灯亮了。好"];
        assert_eq!(cut(pieces), ["Dr. Wu set 21.5 degrees.", "Good?", "1. 灯亮了。", "好"]);
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn no_word_is_lost_and_no_sentence_is_too_long(
            pieces in prop::collection::vec("[ab1 .!\n。]{0,9}|灯{0,300}", 0..8),
        ) {
            let sentences = cut(pieces.iter().map(String::as_str));
            let words = |text: String| text.replace(|it: char| !it.is_alphanumeric(), "");
            prop_assert_eq!(words(sentences.concat()), words(pieces.concat()));
            prop_assert!(sentences.iter().all(|sentence| sentence.len() < LONGEST_BYTES + 8));
        }
    }
}
