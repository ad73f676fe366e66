//! Separates a leading `<think>` block from the answer, wherever the pieces are cut.

use std::mem;

const TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")];

pub enum ThinkFilter {
    /// So far only `blank` and the beginning of a `tag`.
    Undecided {
        blank: String,
        tag: String,
    },
    /// `tail` is the end of the reasoning, which may be the beginning of `closing`.
    Reasoning {
        closing: &'static str,
        tail: String,
    },
    /// In the white space that follows the block.
    Between,
    Answering,
}

impl Default for ThinkFilter {
    fn default() -> Self {
        Self::Undecided { blank: String::new(), tag: String::new() }
    }
}

impl ThinkFilter {
    /// Gives `answer` whatever is now known to belong to the answer, and never an empty string.
    pub fn push(&mut self, piece: &str, answer: &mut impl FnMut(&str)) {
        match self {
            _ if piece.is_empty() => {}
            Self::Answering => answer(piece),
            Self::Undecided { blank, tag } => {
                let start = if tag.is_empty() { piece.len() - piece.trim_start().len() } else { 0 };
                blank.push_str(&piece[..start]);
                tag.push_str(&piece[start..]);
                if let Some((opening, closing)) =
                    TAGS.iter().find(|(opening, _)| tag.starts_with(opening))
                {
                    let reasoning = tag.split_off(opening.len());
                    *self = Self::Reasoning { closing, tail: String::new() };
                    self.push(&reasoning, answer);
                } else if !TAGS.iter().any(|(opening, _)| opening.starts_with(tag.as_str())) {
                    self.flush(answer);
                }
            }
            Self::Reasoning { closing, tail } => {
                tail.push_str(piece);
                if let Some(position) = tail.find(*closing) {
                    let rest = tail.split_off(position + closing.len());
                    *self = Self::Between;
                    self.push(&rest, answer);
                } else {
                    tail.drain(
                        ..tail.floor_char_boundary(tail.len().saturating_sub(closing.len())),
                    );
                }
            }
            Self::Between if piece.trim_start().is_empty() => {}
            Self::Between => {
                *self = Self::Answering;
                answer(piece.trim_start());
            }
        }
    }

    /// Releases what was held back in case it became a tag.
    pub fn flush(&mut self, answer: &mut impl FnMut(&str)) {
        if let Self::Undecided { blank, tag } = mem::replace(self, Self::Answering) {
            self.push(&(blank + &tag), answer);
        }
    }
}
