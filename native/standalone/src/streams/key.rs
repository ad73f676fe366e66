//! A published message's key in a stream.

use emqx_agent_core::host::Message;
use emqx_agent_variform::{Bindings, Error, Expression, Term};

pub fn render(expression: &Expression, message: &Message) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&expression.render(&Variables(message))?).into_owned())
}

struct Variables<'a>(&'a Message);

impl Bindings for Variables<'_> {
    fn get(&self, path: &[String]) -> Option<Term<'_>> {
        let message = self.0;
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        Some(match *path.strip_prefix(&["message"])? {
            ["topic"] => message.topic.as_bytes().into(),
            ["from"] => message.client_id.as_bytes().into(),
            ["payload"] => message.payload[..].into(),
            ["id"] => message.id[..].into(),
            ["qos"] => Term::Int(message.qos.into()),
            ["timestamp"] => Term::Int(message.timestamp.into()),
            ["flags", "retain"] => Term::Bool(message.retain),
            ["flags", "dup"] => Term::Bool(message.dup),
            ["headers", "username"] => message.username.as_ref()?.as_bytes().into(),
            ["headers", "protocol"] => message.origin.protocol.as_ref()?.as_bytes().into(),
            ["headers", "proto_ver"] => Term::Int(message.origin.protocol_version?.into()),
            ["headers", "peername"] => message.origin.peer?.to_string().into_bytes().into(),
            ["headers", "peerhost"] => message.origin.peer?.ip().to_string().into_bytes().into(),
            ["headers", "properties", "User-Property", wanted] => {
                let (_, value) =
                    message.properties.user.iter().rfind(|(name, _)| name == wanted)?;
                value.as_bytes().into()
            }
            _ => return None,
        })
    }
}
