use std::error::Error as _;

use tokio_postgres::error::{DbError, SqlState};

/// The server quotes values in its errors, and they can be of any size.
const MAX_MESSAGE_BYTES: usize = 2000;

/// A failure, with a message for a person or a model. It never holds the password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The arguments, or the SQL given to `Query::compile`, are wrong. Nothing ran.
    InvalidArguments,
    /// There is no usable connection. Nothing ran.
    Unavailable,
    /// The connection was lost after the statement was sent. It may have taken effect.
    OutcomeUnknown,
    /// The server refused the statement. The message has its SQLSTATE.
    Rejected,
    /// The result passed its limit. A statement that writes may have taken effect.
    TooLarge,
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Error { kind: self, message }
    }
}

/// The driver's error in words. Its own `Display` leaves the cause out.
pub(crate) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(answer), _) => explain_answer(answer),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn explain_answer(answer: &DbError) -> String {
    let advice = match *answer.code() {
        SqlState::DUPLICATE_PSTATEMENT | SqlState::UNDEFINED_PSTATEMENT => {
            Some("Behind PgBouncer, set disable_prepared_statements on the connection.")
        }
        _ if answer.routine() == Some("getTypeBinaryOutputInfo") => Some("Cast it to text."),
        _ => answer.hint(),
    };
    let headline = format!("SQLSTATE {}: {}", answer.code().code(), answer.message());
    let parts: Vec<_> = [Some(&*headline), answer.detail(), advice].into_iter().flatten().collect();
    parts.join("; ")
}

/// The position, from 0, of the parameter that a message of the server calls `$n`.
pub(crate) fn parameter_in(message: &str) -> Option<usize> {
    let (_, rest) = message.split_once('$')?;
    let digits = rest.split(|next: char| !next.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1)
}
