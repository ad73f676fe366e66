//! The compiled form of an expression.

use std::sync::Arc;

use crate::Term;
use crate::functions::Function;
use crate::pattern::Pattern;

#[derive(Debug, Clone)]
pub(crate) enum Node {
    /// A string. `true` and `false` are strings too.
    Text(Box<str>),
    Number(Term<'static>),
    /// An index into the expression's variables.
    Variable(usize),
    Array(Vec<Node>),
    Call {
        function: &'static Function,
        args: Vec<Node>,
        /// The second argument, compiled, when it is a literal regular expression.
        pattern: Option<Arc<Pattern>>,
    },
}

impl Node {
    pub fn passes(&self) -> u32 {
        match self {
            Self::Text(_) | Self::Number(_) | Self::Variable(_) => 1,
            Self::Call { function, .. } if !function.is_frugal() => u32::MAX,
            Self::Array(parts) | Self::Call { args: parts, .. } => {
                parts.iter().map(Self::passes).fold(1, u32::saturating_add)
            }
        }
    }
}
