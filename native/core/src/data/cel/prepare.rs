//! Checks a parsed expression, and rewrites it for JSON: each path such as `event.a.b` becomes one
//! variable, arithmetic mixes integers and decimals, and whatever a loop builds is counted.

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::{Env, IdedExpr};
use serde_json::Value;

use super::{arithmetic, matching};
use crate::data::Scope;

/// Followed by a number, the variable for that one of the reads. CEL cannot spell it.
pub const READ: &str = "@read";
/// Evaluation recurses, in large frames.
const MAX_DEPTH: usize = 40;
/// A deeper expression needs more stack than a broker's scheduler is sure to have.
const SHALLOW_DEPTH: usize = 5;
const BUILT_IN_NAMES: [&str; 12] = [
    "math",
    "optional",
    "bool",
    "bytes",
    "double",
    "int",
    "uint",
    "list",
    "map",
    "null_type",
    "string",
    "type",
];

pub struct Read {
    /// Never empty.
    pub path: Vec<String>,
    /// It stands in `has(…)`.
    pub is_test: bool,
}

impl Read {
    pub fn find<'a>(&self, scope: &'a dyn Scope) -> Option<&'a Value> {
        self.path[1..].iter().try_fold(scope.get(&self.path[0])?, |value, key| value.get(key))
    }
}

/// Returns the reads, and the passes that [`super::Cel::passes`] tells of.
pub fn prepare(expression: &mut IdedExpr, env: &Env) -> Result<(Vec<Read>, u32), String> {
    let mut preparer =
        Preparer { env, reads: Vec::new(), bound: Vec::new(), innermost: 0, passes: 0 };
    preparer.visit(expression, 0)?;
    Ok((preparer.reads, preparer.passes))
}

struct Preparer<'a> {
    env: &'a Env,
    reads: Vec<Read>,
    /// The variables of the enclosing loops.
    bound: Vec<String>,
    /// Where those of the innermost loop begin.
    innermost: usize,
    passes: u32,
}

impl Preparer<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("an expression can be nested at most {MAX_DEPTH} operations deep"));
        }
        self.passes = self.passes.saturating_add(if depth > SHALLOW_DEPTH { u32::MAX } else { 1 });
        if self.is_of_an_outer_loop(&node.expr) {
            count(node);
            return Ok(());
        }
        if let Some(read) = self.as_read(&node.expr) {
            node.expr = Expr::Ident(format!("{READ}{}", self.reads.len()));
            self.reads.push(read);
            return Ok(());
        }
        match &mut node.expr {
            Expr::Select(select) => self.visit(&mut select.operand, depth + 1),
            Expr::Call(call) => self.visit_call(call, depth),
            Expr::List(list) => {
                list.elements.iter_mut().try_for_each(|element| self.visit_part(element, depth))
            }
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => self
                    .visit_part(&mut entry.key, depth)
                    .and(self.visit_part(&mut entry.value, depth)),
                EntryExpr::StructField(_) => Ok(()),
            }),
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth + 1)?;
                self.visit(&mut each.accu_init, depth + 1)?;
                let outer = self.bound.len();
                let enclosing = std::mem::replace(&mut self.innermost, outer);
                self.bound.extend(
                    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).cloned(),
                );
                for part in [&mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.visit(part, depth + 1)?;
                }
                self.bound.truncate(outer);
                (self.innermost, self.passes) = (enclosing, u32::MAX);
                Ok(())
            }
            Expr::Struct(_) => {
                Err("there are no message types; write a map, as in {'a': 1}".into())
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), String> {
        let namespace = call.target.as_deref().and_then(|target| match &target.expr {
            Expr::Ident(name) => Some(name),
            _ => None,
        });
        let name = &call.func_name;
        let is_known = !name.starts_with(char::is_alphabetic)
            || self.env.function(name).is_some()
            || namespace.is_some_and(|namespace| {
                self.env.function(&format!("{namespace}.{name}")).is_some()
            });
        if !is_known {
            return Err(format!("CEL has no function `{name}`"));
        }
        let is_accumulating = matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
        if !is_accumulating && let Some(ours) = arithmetic::replacement(name) {
            call.func_name = ours.to_owned();
        }
        if call.func_name == "matches" {
            call.args.splice(..0, call.target.take().map(|text| *text));
            let is_literal = matches!(call.args[..], [_, IdedExpr { expr: Expr::Literal(_), .. }]);
            call.func_name = if is_literal { matching::LITERAL } else { matching::COMPUTED }.into();
            self.passes = u32::MAX;
        }
        call.target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .try_for_each(|part| self.visit(part, depth + 1))
    }

    /// A part of a list or a map, which a loop could otherwise double again and again.
    fn visit_part(&mut self, part: &mut IdedExpr, depth: usize) -> Result<(), String> {
        self.visit(part, depth + 1)?;
        if !self.bound.is_empty() && !matches!(part.expr, Expr::Literal(_)) {
            count(part);
        }
        Ok(())
    }

    /// Such a value is used again at each turn of the inner loop, however large it is.
    fn is_of_an_outer_loop(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Select(select) => !select.test && self.is_of_an_outer_loop(&select.operand.expr),
            Expr::Ident(name) => {
                self.bound.iter().rposition(|it| it == name).is_some_and(|at| at < self.innermost)
            }
            _ => false,
        }
    }

    fn as_read(&self, mut expr: &Expr) -> Option<Read> {
        let is_test = matches!(expr, Expr::Select(select) if select.test);
        let mut path = Vec::new();
        while let Expr::Select(select) = expr
            && (path.is_empty() || !select.test)
        {
            path.push(select.field.clone());
            expr = &select.operand.expr;
        }
        let Expr::Ident(root) = expr else { return None };
        if self.bound.contains(root) || (path.is_empty() && BUILT_IN_NAMES.contains(&root.as_str()))
        {
            return None;
        }
        path.push(root.clone());
        path.reverse();
        Some(Read { path, is_test })
    }
}

fn count(node: &mut IdedExpr) {
    let args = vec![std::mem::take(node)];
    node.expr =
        Expr::Call(CallExpr { func_name: arithmetic::COUNT.to_owned(), target: None, args });
}
