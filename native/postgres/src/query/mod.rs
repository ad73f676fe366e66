//! SQL with named arguments.

mod bind;
mod lexer;
mod schema;

use std::sync::Arc;

use serde_json::Value;
use tokio_postgres::types::Type;

pub(crate) use self::bind::Parameter;
use self::lexer::Token;
use crate::Error;
use crate::ErrorKind::InvalidArguments;

const MAX_PLACEHOLDERS: usize = 1000;
const MAX_PATH_LENGTH: usize = 16;

/// Statements that would leave a pooled connection changed for the next call, or stall it.
const SESSION_STATEMENTS: &[&str] = &[
    "abort",
    "begin",
    "commit",
    "copy",
    "deallocate",
    "declare",
    "discard",
    "end",
    "listen",
    "prepare",
    "release",
    "reset",
    "rollback",
    "savepoint",
    "set",
    "start",
];

/// One SQL statement in which each `${name}` has become a parameter.
#[derive(Debug, Clone)]
pub struct Query {
    sql: Arc<str>,
    /// The argument of each parameter. A name that is repeated has several, as each place may
    /// want another type.
    paths: Vec<Vec<String>>,
}

impl Query {
    /// Finds the placeholders. Within quotes and comments, `${name}` is ordinary text.
    pub fn compile(sql: &str) -> Result<Query, Error> {
        let (mut text, mut paths) = (String::new(), Vec::new());
        let (mut begun, mut ended) = (false, false);
        let mut rest = sql.trim_start_matches('\u{feff}');
        while !rest.is_empty() {
            let (token, length) =
                lexer::next(rest).map_err(|cause| InvalidArguments.because(cause))?;
            let (source, after) = rest.split_at(length);
            rest = after;
            match token {
                Token::Blank => {}
                Token::Semicolon => ended = begun,
                _ if ended => {
                    return Err(InvalidArguments
                        .because("a query is one statement: nothing may follow `;`"));
                }
                _ if !begun && SESSION_STATEMENTS.contains(&&*source.to_lowercase()) => {
                    let cause = format!("`{source}` cannot be used on a shared connection");
                    return Err(InvalidArguments.because(cause));
                }
                _ => begun = true,
            }
            if let Token::Placeholder(name) = token {
                paths.push(path(name, &paths)?);
                text += &format!(" ${} ", paths.len());
            } else {
                text += source;
            }
        }
        if !begun || text.contains('\0') {
            return Err(InvalidArguments.because("the query is empty, or holds a zero byte"));
        }
        Ok(Query { sql: text.into(), paths })
    }

    /// The JSON Schema of the arguments as far as the SQL tells it: their names, but no types.
    pub fn untyped_schema(&self) -> Value {
        self.schema(&[])
    }

    pub(crate) fn schema(&self, types: &[Type]) -> Value {
        schema::of_arguments(&self.paths, types)
    }

    pub(crate) fn sql(&self) -> &Arc<str> {
        &self.sql
    }

    pub(crate) fn parameter_count(&self) -> usize {
        self.paths.len()
    }

    /// The value of each parameter. An object that is read by dotted names may hold other fields.
    pub(crate) fn values<'a>(&self, args: &'a Value) -> Result<Vec<&'a Value>, Error> {
        if !args.is_object() && !args.is_null() {
            return Err(InvalidArguments.because("the arguments must be an object"));
        }
        let mut given = args.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(name) = given.find(|name| !self.paths.iter().any(|path| path[0] == **name)) {
            return Err(self.unknown_argument(name));
        }
        let value = |path: &Vec<String>| {
            let found = path.iter().try_fold(args, |value, key| match value {
                Value::Array(items) => items.get(key.parse::<usize>().ok()?),
                _ => value.get(key),
            });
            let missing = || format!("missing argument `{}`; null stands for NULL", path.join("."));
            found.ok_or_else(|| InvalidArguments.because(missing()))
        };
        self.paths.iter().map(value).collect()
    }

    pub(crate) fn bind<'a>(
        &self,
        values: &[&'a Value],
        types: &[Type],
    ) -> Result<Vec<Parameter<'a>>, Error> {
        let bind = |((path, value), type_): ((&Vec<String>, &&'a Value), _)| {
            Parameter::new(value, type_)
                .map_err(|wanted| bad_argument(path, &format!("expected {wanted}")))
        };
        self.paths.iter().zip(values).zip(types).map(bind).collect()
    }

    pub(crate) fn bad_argument(&self, parameter: usize, cause: &str) -> Option<Error> {
        self.paths.get(parameter).map(|path| bad_argument(path, cause))
    }

    fn unknown_argument(&self, name: &str) -> Error {
        let mut known: Vec<_> = self.paths.iter().map(|path| path[0].as_str()).collect();
        known.sort_unstable();
        known.dedup();
        let advice = if self.sql.contains(&format!("${{{name}}}")) {
            format!("the query has ${{{name}}} inside quotes or a comment, where it is only text")
        } else if known.is_empty() {
            "the query takes none".into()
        } else {
            format!("the query takes {}", known.join(", "))
        };
        InvalidArguments.because(format!("unknown argument `{name}`: {advice}"))
    }
}

fn bad_argument(path: &[String], cause: &str) -> Error {
    InvalidArguments.because(format!("argument `{}`: {cause}", path.join(".")))
}

fn path(name: &str, earlier: &[Vec<String>]) -> Result<Vec<String>, Error> {
    let keys = name.trim().trim_start_matches('.').split('.');
    let path: Vec<String> = keys.map(String::from).collect();
    let is_key = |key: &String| {
        !key.is_empty() && key.chars().all(|part| part.is_alphanumeric() || part == '_')
    };
    let cause = if !path.iter().all(is_key) || path.len() > MAX_PATH_LENGTH {
        format!(
            "`${{{name}}}` must be a name of letters, digits and `_`, or up to {MAX_PATH_LENGTH} joined by dots"
        )
    } else if earlier.len() == MAX_PLACEHOLDERS {
        format!("the query has more than {MAX_PLACEHOLDERS} placeholders")
    } else {
        return Ok(path);
    };
    Err(InvalidArguments.because(cause))
}
