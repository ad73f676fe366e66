//! Failures in the form of EMQX's REST API.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use emqx_agent_core::host::HostError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string() }
    }

    /// A 400 with a code of its own.
    pub fn refused(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::refused("BAD_REQUEST", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "SERVICE_UNAVAILABLE", message)
    }
}

impl From<HostError> for ApiError {
    fn from(error: HostError) -> Self {
        Self::unavailable(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"code": self.code, "message": self.message}))).into_response()
    }
}

/// Reads a request's body into its type. The error names the field.
pub fn typed<T: DeserializeOwned>(body: impl Into<Value>) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(body.into()).map_err(ApiError::bad_request)
}

/// EMQX's rule for names: a letter or digit, then also any of `punctuation`.
pub fn check_name(name: &str, punctuation: &str) -> Result<(), ApiError> {
    let valid = name.len() < 255
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || punctuation.contains(next));
    valid.then_some(()).ok_or_else(|| {
        ApiError::bad_request(format!(
            "name: give a letter or digit, then up to 253 letters, digits or any of {punctuation:?}"
        ))
    })
}
