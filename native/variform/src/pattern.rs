//! Regular expressions that match bytes, as EMQX's do, and pay in advance for each search.

use fancy_regex::{BytesMode, Captures, Expr, Regex, RegexBuilder};

use crate::Error;
use crate::budget::Budget;

const MAX_PATTERN_BYTES: usize = 1024;
const MAX_PROGRAM_BYTES: usize = 256 << 10;
const MAX_BACKTRACKS: usize = 4_000;
/// The price of compiling one state, in steps of matching.
const COMPILING_STEPS: usize = 2_000;

#[derive(Debug)]
pub(crate) struct Pattern {
    regex: Regex,
    /// What a search can cost for each byte of its subject.
    steps_per_byte: usize,
}

impl Pattern {
    pub fn compile(source: &str, budget: &Budget) -> Result<Pattern, Error> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(Error::Pattern(format!("longer than {MAX_PATTERN_BYTES} bytes")));
        }
        let invalid = |error: fancy_regex::Error| Error::Pattern(error.to_string());
        let tree = Expr::parse_tree(source).map_err(invalid)?.expr;
        if tree.has_descendant_or_self(|part| matches!(part, Expr::SubroutineCall(_))) {
            return Err(Error::Pattern("recursion is not supported".into()));
        }
        let states = states(&tree);
        budget.spend_matching(states.saturating_mul(COMPILING_STEPS))?;
        let regex = RegexBuilder::new(source)
            .bytes_mode(BytesMode::Ascii)
            .backtrack_limit(MAX_BACKTRACKS)
            .delegate_size_limit(MAX_PROGRAM_BYTES)
            .delegate_dfa_size_limit(MAX_PROGRAM_BYTES)
            .build()
            .map_err(invalid)?;
        let backtracks = if tree.has_descendant_or_self(backtracks) { MAX_BACKTRACKS } else { 0 };
        Ok(Pattern { regex, steps_per_byte: states + backtracks })
    }

    /// The first match that starts at `from` or later.
    pub fn search<'s>(
        &self,
        subject: &'s [u8],
        from: usize,
        budget: &Budget,
    ) -> Result<Option<Captures<'s, [u8]>>, Error> {
        budget.spend_matching(self.steps_per_byte.saturating_mul(subject.len() - from + 1))?;
        self.regex.captures_from_pos(subject, from).map_err(|_| Error::TooMuchMatching)
    }
}

/// About how many states the automaton has, with counted repetitions written out.
fn states(part: &Expr) -> usize {
    let copies = match *part {
        Expr::Repeat { lo, hi: usize::MAX, .. } => lo.max(1),
        Expr::Repeat { hi, .. } => hi,
        _ => 1,
    };
    part.children_iter().map(states).fold(1, usize::saturating_add).saturating_mul(copies)
}

/// Whether this part is beyond a finite automaton, as look-around and back-references are.
fn backtracks(part: &Expr) -> bool {
    !matches!(
        part,
        Expr::Empty
            | Expr::Any { .. }
            | Expr::Assertion(_)
            | Expr::Literal { .. }
            | Expr::LiteralBytes { .. }
            | Expr::Concat(_)
            | Expr::Alt(_)
            | Expr::Group(_)
            | Expr::Repeat { .. }
            | Expr::Delegate { .. }
    )
}
