//! Key expressions: Variform over a message, which picks a conversation or a budget.

use emqx_agent_variform::{Bindings, Expression, Term};

use crate::data::Scope;
use crate::definition::Invalid;
use crate::fault::{Code, Fault};
use crate::host::Message;

pub struct KeyExpression {
    field: &'static str,
    expression: Expression,
}

pub struct Variables<'a> {
    pub pipeline_id: &'a str,
    pub step_id: Option<&'a str>,
    pub message: &'a Message,
    /// Gives `event`, `params` and `item`.
    pub scope: &'a dyn Scope,
}

impl KeyExpression {
    pub fn compile(field: &'static str, source: &str) -> Result<Self, Invalid> {
        let expression = Expression::compile(source)
            .map_err(|error| Invalid::field(field, error.to_string()))?;
        Ok(Self { field, expression })
    }

    pub fn passes(&self) -> u32 {
        self.expression.passes()
    }

    pub fn render(&self, variables: &Variables) -> Result<Vec<u8>, Fault> {
        self.expression
            .render(variables)
            .map_err(|error| Code::InvalidKey.because(format!("{}: {error}", self.field)))
    }
}

impl Bindings for Variables<'_> {
    fn get(&self, path: &[String]) -> Option<Term<'_>> {
        match path.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["pipeline", "id"] => Some(self.pipeline_id.into()),
            ["step", "id"] => self.step_id.map(Term::from),
            ["message", field @ ..] | field @ ["clientid" | "username" | "topic"] => {
                message_field(self.message, field)
            }
            [name @ ("event" | "params" | "item"), keys @ ..] => {
                let value = keys.iter().try_fold(self.scope.get(name)?, |value, key| {
                    match value.as_array() {
                        Some(items) => items.get(key.parse::<usize>().ok()?),
                        None => value.get(key),
                    }
                });
                value.map(Term::from_json)
            }
            _ => None,
        }
    }
}

/// As the key expression of a stream sees it.
impl Bindings for Message {
    fn get(&self, path: &[String]) -> Option<Term<'_>> {
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        message_field(self, path.strip_prefix(&["message"])?)
    }
}

fn message_field<'a>(message: &'a Message, field: &[&str]) -> Option<Term<'a>> {
    let Message { origin, properties, .. } = message;
    let named = |pairs: &'a [(String, String)], name: &[&str]| {
        let name = name.join(".");
        pairs.iter().rfind(|(key, _)| *key == name).map(|(_, value)| Term::from(value.as_str()))
    };
    Some(match field {
        ["topic"] => message.topic.as_str().into(),
        ["from" | "client_id" | "clientid"] => message.client_id.as_str().into(),
        ["payload"] => message.payload[..].into(),
        ["id"] => message.id[..].into(),
        ["qos"] => Term::Int(message.qos.into()),
        ["timestamp"] => Term::Int(message.timestamp.into()),
        ["flags", "retain"] => Term::Bool(message.retain),
        ["flags", "dup"] => Term::Bool(message.dup),
        ["headers", "username"] | ["username"] => {
            message.username.as_deref().map_or(Term::Null, Term::from)
        }
        ["headers", "protocol"] => origin.protocol.as_deref()?.into(),
        ["headers", "proto_ver"] => Term::Int(origin.protocol_version?.into()),
        ["headers", "peerhost"] => origin.peer?.ip().to_string().into(),
        ["headers", "peername"] => origin.peer?.to_string().into(),
        ["headers", "client_attrs", name @ ..] => named(&origin.client_attrs, name)?,
        ["headers", "properties", "User-Property", name @ ..] => named(&properties.user, name)?,
        [] | ["flags" | "headers" | "extra"] | ["headers", "properties"] => Term::Map,
        _ => return None,
    })
}
