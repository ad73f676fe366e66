//! Evaluation, with the three functions that decide which of their arguments to evaluate.

use crate::budget::Budget;
use crate::call::{Call, Outcome};
use crate::functions::{Body, Function};
use crate::pattern::Pattern;
use crate::syntax::Node;
use crate::{Bindings, Error, Expression, Term};

pub(crate) fn evaluate<'a>(expression: &'a Expression, bindings: &'a dyn Bindings) -> Outcome<'a> {
    Scope { variables: &expression.variables, bindings, budget: Budget::new() }
        .value(&expression.root)
}

struct Scope<'a> {
    variables: &'a [Vec<String>],
    bindings: &'a dyn Bindings,
    budget: Budget,
}

impl<'a> Scope<'a> {
    fn value(&self, node: &'a Node) -> Outcome<'a> {
        let value = match node {
            Node::Text(text) => text.as_bytes().into(),
            Node::Number(number) => number.clone(),
            Node::Variable(index) => self.variable(&self.variables[*index])?,
            Node::Array(items) => Term::List(self.values(items)?),
            Node::Call { function, args, pattern } => {
                self.call(function, args, pattern.as_deref())?
            }
        };
        self.budget.spend(value.size())?;
        Ok(value)
    }

    fn values(&self, nodes: &'a [Node]) -> Result<Vec<Term<'a>>, Error> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    /// An unbound variable anywhere inside `node` makes all of it empty.
    fn value_or_empty(&self, node: &'a Node) -> Outcome<'a> {
        match self.value(node) {
            Err(Error::Unbound(_)) => Ok(Term::EMPTY),
            outcome => outcome,
        }
    }

    fn variable(&self, path: &[String]) -> Outcome<'a> {
        let value = self.bindings.get(path).ok_or_else(|| Error::Unbound(path.join(".")))?;
        Ok(if value.is_empty() { Term::EMPTY } else { value })
    }

    /// The parser has checked the number of `args`.
    fn call(
        &self,
        function: &Function,
        args: &'a [Node],
        pattern: Option<&Pattern>,
    ) -> Outcome<'a> {
        let call = |args| Call { function: function.name, args, budget: &self.budget };
        match function.body {
            Body::Plain(run) => run(&call(self.values(args)?)),
            Body::Matching(run) => {
                let call = call(self.values(args)?);
                match pattern {
                    Some(pattern) => run(&call, pattern),
                    None => run(&call, &Pattern::compile(call.text(1)?, &self.budget)?),
                }
            }
            Body::IsEmpty => Ok(Term::Bool(self.value_or_empty(&args[0])?.is_empty())),
            Body::Iif => {
                let condition = self.value_or_empty(&args[0])?;
                let unmet = condition.is_empty() || condition == Term::Bool(false);
                self.value(&args[if unmet { 2 } else { 1 }])
            }
            Body::Coalesce => match args {
                [Node::Array(items)] => self.coalesce(items),
                [list] => match self.value_or_empty(list)? {
                    empty if empty == Term::EMPTY => Ok(empty),
                    list => first_present(call(vec![list]).list(0)?.iter().cloned().map(Ok)),
                },
                _ => self.coalesce(args),
            },
        }
    }

    fn coalesce(&self, nodes: &'a [Node]) -> Outcome<'a> {
        first_present(nodes.iter().map(|node| self.value_or_empty(node)))
    }
}

fn first_present<'a>(mut values: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
    values.find(|value| !value.as_ref().is_ok_and(Term::is_empty)).unwrap_or(Ok(Term::EMPTY))
}
