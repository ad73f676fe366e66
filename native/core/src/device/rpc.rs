//! JSON-RPC 2.0, one object in one MQTT message.

use serde_json::{Value, json};

use crate::fault::{Code, Fault};

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const STOPPED: i32 = -32000;
pub const NOT_CONFIGURED: i32 = -32001;
pub const PROVIDER_FAILED: i32 = -32002;
pub const LIMIT_REACHED: i32 = -32003;

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// Without an id it is a notification.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    /// Its `result`, or its `error`.
    Response {
        id: Value,
        outcome: Result<Value, Value>,
    },
    Invalid {
        id: Value,
        error: Error,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub code: i32,
    pub message: String,
    /// The name that the rest of the agent has for it.
    cause: Option<Code>,
}

impl Error {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), cause: None }
    }

    pub fn to_json(&self) -> Value {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some(cause) = self.cause {
            error["data"] = json!({"code": cause});
        }
        error
    }
}

impl From<Fault> for Error {
    fn from(Fault { code: cause, reason: message }: Fault) -> Self {
        let code = match cause {
            Code::InternalError | Code::StorageFailed | Code::NodeUnreachable => INTERNAL_ERROR,
            Code::InvalidRequest => INVALID_PARAMS,
            Code::Stopped => STOPPED,
            Code::BudgetExceeded
            | Code::QueueFull
            | Code::Overloaded
            | Code::PayloadTooLarge
            | Code::ChainTooDeep
            | Code::MaxIterations
            | Code::OutputLimit => LIMIT_REACHED,
            _ => PROVIDER_FAILED,
        };
        Self { code, message, cause: Some(cause) }
    }
}

pub fn read(payload: &[u8]) -> Incoming {
    let invalid = |id, code, message| Incoming::Invalid { id, error: Error::new(code, message) };
    let mut fields = match emqx_agent_json::parse(payload) {
        Ok(Value::Object(fields)) => fields,
        Ok(_) => {
            return invalid(
                Value::Null,
                INVALID_REQUEST,
                "send one JSON object, not a batch".into(),
            );
        }
        Err(error) => return invalid(Value::Null, PARSE_ERROR, format!("not JSON: {error}")),
    };
    let mut take = |name| fields.swap_remove(name);
    let (id, method, version) = (take("id"), take("method"), take("jsonrpc"));
    let outcome = take("error").filter(|error| !error.is_null()).map(Err);
    if let (None, Some(outcome)) = (&method, outcome.or(take("result").map(Ok))) {
        return Incoming::Response { id: id.unwrap_or_default(), outcome };
    }
    if matches!(id, Some(Value::Bool(_) | Value::Array(_) | Value::Object(_))) {
        return invalid(Value::Null, INVALID_REQUEST, "id: must be a string or a number".into());
    }
    let problem = match method {
        _ if version.is_none_or(|version| version != "2.0") => "jsonrpc: must be \"2.0\"",
        Some(Value::String(method)) => {
            let params = take("params").filter(|params| !params.is_null());
            return Incoming::Call { id, method, params: params.unwrap_or_else(|| json!({})) };
        }
        _ => "method: must be a string",
    };
    invalid(id.unwrap_or_default(), INVALID_REQUEST, problem.into())
}

pub fn notification(method: &str, params: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "method": method});
    message["params"] = params;
    message
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    let mut message = notification(method, params);
    message["id"] = id.into();
    message
}

pub fn response(id: Value, outcome: Result<Value, Error>) -> Value {
    match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error.to_json()}),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn only_a_well_formed_call_is_a_call(
            version in r#""2\.0"|"1\.0"|2\.0"#,
            id in r#"7|"7"|null|\[\]|true"#,
            method in r#""m"|3|null"#,
        ) {
            let payload = format!(r#"{{"jsonrpc":{version},"id":{id},"method":{method}}}"#);
            let has_fit_id = !matches!(&*id, "[]" | "true");
            match read(payload.as_bytes()) {
                Incoming::Call { id: echoed, params, .. } => {
                    prop_assert!(has_fit_id && version == r#""2.0""# && method == r#""m""#);
                    prop_assert_eq!((echoed.unwrap().to_string(), params), (id, json!({})));
                }
                Incoming::Invalid { id: echoed, error } => {
                    prop_assert_eq!(error.code, INVALID_REQUEST);
                    prop_assert_eq!(echoed.to_string(), if has_fit_id { id } else { "null".into() });
                }
                response => prop_assert!(false, "{response:?}"),
            }
        }
    }
}
