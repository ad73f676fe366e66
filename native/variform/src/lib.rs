//! EMQX's Variform expressions, such as `concat([pipeline.id, '/', nth(2, tokens(message.topic, '/'))])`.
//!
//! An expression is compiled once and rendered for each message. Models write expressions and
//! devices supply their input, so both steps have limits. `docs/key-expressions.md` is the manual.

mod budget;
mod call;
mod error;
mod eval;
mod functions;
mod parse;
mod pattern;
mod syntax;
mod term;

pub use error::Error;
pub use parse::{MAX_DEPTH, MAX_SOURCE_BYTES};
pub use term::Term;

/// The variables that an expression can read.
pub trait Bindings {
    /// The value at a dotted path (`a.b` is `["a", "b"]`), or `None` when there is none.
    fn get(&self, path: &[String]) -> Option<Term<'_>>;
}

/// A compiled expression.
#[derive(Debug, Clone)]
pub struct Expression {
    root: syntax::Node,
    variables: Vec<Vec<String>>,
}

impl Expression {
    /// Checks the syntax, the names and arities of functions, and literal regular expressions.
    pub fn compile(source: &str) -> Result<Expression, Error> {
        parse::parse(source)
    }

    /// The paths that the expression may read, each once and none empty.
    pub fn variables(&self) -> impl Iterator<Item = &[String]> {
        self.variables.iter().map(Vec::as_slice)
    }

    /// About how many passes over its variables a rendering makes, or `u32::MAX` if their size
    /// does not bound its work.
    pub fn passes(&self) -> u32 {
        self.root.passes()
    }

    /// The expression's value as a string, which need not be UTF-8.
    pub fn render(&self, bindings: &dyn Bindings) -> Result<Vec<u8>, Error> {
        match eval::evaluate(self, bindings)? {
            empty if empty.is_empty() => Ok(Vec::new()),
            compound @ (Term::List(_) | Term::Map | Term::Object(_)) => {
                Err(Error::NotScalar(compound.kind()))
            }
            scalar => Ok(scalar.to_text()?.into_owned()),
        }
    }
}
