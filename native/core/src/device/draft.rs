//! A delta cannot be taken back, so when a model call is repeated after a failure, what the client
//! already has is not sent again.

/// The text of one model call.
#[derive(Default)]
pub struct Draft {
    sent: String,
    /// How much of `sent` the present attempt has written.
    written: usize,
}

impl Draft {
    /// What to send for this piece. An attempt that departs from the last starts on a new line.
    pub fn write(&mut self, piece: &str) -> String {
        let ahead = &self.sent[self.written..];
        if ahead.starts_with(piece) {
            self.written += piece.len();
            return String::new();
        }
        let new = match piece.strip_prefix(ahead) {
            Some(rest) => rest.to_owned(),
            None => format!("\n{}{piece}", &self.sent[..self.written]),
        };
        self.sent.replace_range(self.written.., piece);
        self.written = self.sent.len();
        new
    }

    pub fn start_over(&mut self) {
        self.written = 0;
    }

    /// Whether the present attempt has written nothing.
    pub fn is_blank(&self) -> bool {
        self.written == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn the_client_ends_up_with_the_last_attempt(
            cut in prop::collection::vec("[aé]{0,2}", 0..3),
            whole in prop::collection::vec("[aé]{0,2}", 0..5),
        ) {
            let mut draft = Draft::default();
            let mut received: String = cut.iter().map(|piece| draft.write(piece)).collect();
            draft.start_over();
            received.extend(whole.iter().map(|piece| draft.write(piece)));

            let (cut, whole) = (cut.concat(), whole.concat());
            let expected = match (whole.starts_with(&cut), cut.starts_with(&whole)) {
                (true, _) => whole,
                (_, true) => cut,
                _ => format!("{cut}\n{whole}"),
            };
            prop_assert_eq!(received, expected);
        }
    }
}
