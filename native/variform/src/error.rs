use crate::{MAX_DEPTH, MAX_SOURCE_BYTES};

/// Why an expression was refused, or has no value. No message quotes the value of a variable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the expression is longer than {MAX_SOURCE_BYTES} bytes")]
    TooLong,
    #[error("the expression nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("expected {expected} at character {position}, found {found}")]
    Syntax { position: usize, expected: &'static str, found: String },
    #[error("unknown function `{0}`")]
    UnknownFunction(String),
    #[error("`{function}` takes {expected} argument(s), not {given}")]
    Arity { function: &'static str, expected: String, given: usize },
    #[error("bad regular expression: {0}")]
    Pattern(String),
    #[error("the variable `{0}` has no value; coalesce({0}, 'default') gives it one")]
    Unbound(String),
    #[error("argument {position} of `{function}` must be {expected}, but is {found}")]
    Argument { function: &'static str, position: usize, expected: String, found: &'static str },
    #[error("a string, a number or a boolean is needed, but the value is {0}")]
    NotScalar(&'static str),
    #[error("the expression handles more than 8 MiB of data")]
    TooMuchData,
    #[error("the regular expression needs too much work; simplify it or shorten its input")]
    TooMuchMatching,
}
