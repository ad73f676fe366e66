//! From source text to a checked [`Expression`].

use std::sync::Arc;

use crate::budget::Budget;
use crate::functions::{Body, Function};
use crate::pattern::Pattern;
use crate::syntax::Node;
use crate::{Error, Expression, Term};

/// The longest expression.
pub const MAX_SOURCE_BYTES: usize = 4096;
/// How deep calls and arrays may nest.
pub const MAX_DEPTH: usize = 32;

const VALUE: &str = "a variable, a function call, a quoted string or a number";

pub(crate) fn parse(source: &str) -> Result<Expression, Error> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::TooLong);
    }
    let mut parser = Parser { source, rest: source, variables: Vec::new(), budget: Budget::new() };
    let root = parser.expression(0)?;
    match parser.peek() {
        None => Ok(Expression { root, variables: parser.variables }),
        Some(_) => Err(parser.expected("the end (there are no operators)")),
    }
}

struct Parser<'s> {
    source: &'s str,
    rest: &'s str,
    variables: Vec<Vec<String>>,
    /// Pays for compiling the literal regular expressions.
    budget: Budget,
}

impl<'s> Parser<'s> {
    fn expression(&mut self, depth: usize) -> Result<Node, Error> {
        match self.peek() {
            Some(quote @ ('\'' | '"')) => self.string(quote),
            Some('0'..='9' | '+' | '-') => self.number(),
            Some('a'..='z' | 'A'..='Z') => self.named(depth),
            Some('[') if depth > 0 => {
                self.eat('[');
                Ok(Node::Array(self.items(']', depth + 1)?))
            }
            _ => Err(self.expected(VALUE)),
        }
    }

    fn string(&mut self, quote: char) -> Result<Node, Error> {
        self.eat(quote);
        let text = self.take_while(|next| next != quote);
        if self.eat(quote) {
            Ok(Node::Text(text.into()))
        } else {
            Err(self.expected("a closing quote"))
        }
    }

    fn number(&mut self) -> Result<Node, Error> {
        let sign = self.sign();
        let whole = self.digits()?.trim_start_matches('0');
        let mut text = format!("{sign}{whole:0>1}");
        if self.eat('.') {
            text = format!("{text}.{}", self.digits()?);
            if self.eat('e') {
                text = format!("{text}e{}{}", self.sign(), self.digits()?);
            }
        }
        Ok(Node::Number(Term::number(&text).into_owned()))
    }

    fn sign(&mut self) -> &'static str {
        if !self.eat('+') && self.eat('-') { "-" } else { "" }
    }

    fn digits(&mut self) -> Result<&'s str, Error> {
        match self.take_while(|next| next.is_ascii_digit()) {
            "" => Err(self.expected("a digit")),
            digits => Ok(digits),
        }
    }

    fn named(&mut self, depth: usize) -> Result<Node, Error> {
        let name = self.take_while(|next| next.is_ascii_alphanumeric() || "-_.".contains(next));
        if matches!(name, "true" | "false") {
            Ok(Node::Text(name.into()))
        } else if self.peek() == Some('(') {
            self.call(name, depth)
        } else {
            Ok(self.variable(name))
        }
    }

    fn variable(&mut self, name: &str) -> Node {
        let path: Vec<_> =
            name.split('.').filter(|key| !key.is_empty()).map(String::from).collect();
        let known = self.variables.iter().position(|known| *known == path);
        Node::Variable(known.unwrap_or_else(|| {
            self.variables.push(path);
            self.variables.len() - 1
        }))
    }

    fn call(&mut self, name: &str, depth: usize) -> Result<Node, Error> {
        let function = Function::named(name)?;
        self.eat('(');
        self.peek();
        let args = if self.eat(')') { Vec::new() } else { self.items(')', depth + 1)? };
        function.check_arity(args.len())?;
        let pattern = match (&function.body, args.get(1)) {
            (Body::Matching(_), Some(Node::Text(source))) => {
                Some(Arc::new(Pattern::compile(source, &self.budget)?))
            }
            _ => None,
        };
        Ok(Node::Call { function, args, pattern })
    }

    /// One or more expressions, with commas between them, and then `close`.
    fn items(&mut self, close: char, depth: usize) -> Result<Vec<Node>, Error> {
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let mut items = Vec::new();
        loop {
            items.push(self.expression(depth)?);
            self.peek();
            if self.eat(close) {
                return Ok(items);
            }
            if !self.eat(',') {
                return Err(self.expected(if close == ')' { "`,` or `)`" } else { "`,` or `]`" }));
            }
        }
    }

    /// Skips white space, and shows what follows it.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'s str {
        let end = self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn expected(&self, expected: &'static str) -> Error {
        let position = self.source.chars().count() - self.rest.chars().count() + 1;
        let found = self.rest.chars().next().map_or("the end".into(), |next| format!("`{next}`"));
        Error::Syntax { position, expected, found }
    }
}
