//! CEL expressions over JSON values: conditions, and computed values.

mod arithmetic;
mod convert;
mod matching;
mod prepare;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde_json::Value;

use self::prepare::Read;
use super::Scope;
use crate::definition::Invalid;
use crate::fault::{Code, Fault, excerpt};

const MAX_SOURCE_BYTES: usize = 4096;
/// The parser recurses once for each operator, in frames too large for a worker's stack.
const PARSER_STACK_BYTES: usize = 64 << 20;
const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::math).expect("the library's own names do not clash");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::with_env(ENV.clone());
    arithmetic::declare(&mut context)
        .and_then(|()| matching::declare(&mut context))
        .expect("our names cannot be written in CEL, so they do not clash");
    context
});

pub struct Cel {
    field: &'static str,
    expression: IdedExpr,
    reads: Vec<Read>,
    passes: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CelError {
    #[error("it reads a field that is not there")]
    Missing,
    #[error("{0}")]
    Failed(String),
}

impl Cel {
    pub fn compile(field: &'static str, source: &str) -> Result<Self, Invalid> {
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsed = parser
                .spawn_scoped(scope, || Self::parse(field, source))
                .ok()
                .and_then(|parser| parser.join().ok());
            parsed
                .unwrap_or_else(|| Err(Invalid::field(field, "the expression could not be parsed")))
        })
    }

    fn parse(field: &'static str, source: &str) -> Result<Self, Invalid> {
        let invalid = |problem: String| Invalid::field(field, problem);
        if source.len() > MAX_SOURCE_BYTES {
            return Err(invalid(format!(
                "an expression can have at most {MAX_SOURCE_BYTES} bytes"
            )));
        }
        let mut expression =
            ENV.parser().max_recursion_depth(32).parse(source).map_err(|errors| {
                let first = errors
                    .errors
                    .first()
                    .map(|error| format!("{} (column {})", error.msg, error.pos.1));
                let hint =
                    if source.contains("$.") { "; write event.x here, not $.event.x" } else { "" };
                invalid(format!(
                    "not a CEL expression: {}{hint}",
                    excerpt(&first.unwrap_or_default(), 200)
                ))
            })?;
        let (reads, passes) = prepare::prepare(&mut expression, &ENV).map_err(invalid)?;
        Ok(Self { field, expression, reads, passes })
    }

    /// The names in the scope that it may read.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.reads.iter().map(|read| read.path[0].as_str())
    }

    /// About how many passes over the scope an evaluation makes, or `u32::MAX` if it has a loop or
    /// a regular expression, or is deep.
    pub fn passes(&self) -> u32 {
        self.passes
    }

    pub fn holds(&self, scope: &dyn Scope) -> Result<bool, CelError> {
        match self.evaluate(scope)? {
            cel::Value::Bool(holds) => Ok(holds),
            other => Err(CelError::Failed(format!(
                "it must give true or false, but gave a {}",
                other.type_of()
            ))),
        }
    }

    /// Like [`Self::holds`], for a step: a missing field makes the condition false.
    pub fn is_met(&self, scope: &dyn Scope) -> Result<bool, Fault> {
        match self.holds(scope) {
            Err(CelError::Missing) => Ok(false),
            holds => holds.map_err(|error| self.fault(&error)),
        }
    }

    pub fn value(&self, scope: &dyn Scope) -> Result<Value, Fault> {
        // A value that is only copied keeps digits that CEL's numbers cannot hold.
        let copied = match (&self.expression.expr, &self.reads[..]) {
            (cel::common::ast::Expr::Ident(_), [read]) if !read.is_test => {
                read.find(scope).cloned()
            }
            _ => None,
        };
        let computed = || {
            self.evaluate(scope)
                .and_then(|value| convert::to_json(&value).map_err(CelError::Failed))
        };
        copied.map_or_else(computed, Ok).map_err(|error| self.fault(&error))
    }

    fn evaluate(&self, scope: &dyn Scope) -> Result<cel::Value, CelError> {
        let reader = Reader { reads: &self.reads, scope };
        let mut context = FUNCTIONS.new_inner_scope();
        context.set_variable_resolver(&reader);
        let outcome = convert::with_allowance(|| context.resolve(&self.expression))
            .map_err(CelError::Failed)?;
        outcome.map_err(|error| match error {
            ExecutionError::UndeclaredReference(_)
            | ExecutionError::NoSuchKey(_)
            | ExecutionError::IndexOutOfBounds(_) => CelError::Missing,
            other => CelError::Failed(excerpt(&other.to_string(), 300)),
        })
    }

    fn fault(&self, error: &CelError) -> Fault {
        Code::InvalidExpression.because(format!("{}: {error}", self.field))
    }
}

/// Converts only the values that an evaluation reaches.
struct Reader<'a> {
    reads: &'a [Read],
    scope: &'a dyn Scope,
}

impl VariableResolver for Reader<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let read = self.reads.get(variable.strip_prefix(prepare::READ)?.parse::<usize>().ok()?)?;
        let found = read.find(self.scope);
        let value = if read.is_test { found.is_some().into() } else { convert::from_json(found?)? };
        value.try_into().ok().map(CowVal::Owned)
    }
}
