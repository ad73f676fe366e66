//! The headers that a tool sends with every request.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Secrets;
use crate::definition::{Fields, Invalid, secret};
use crate::fault::{Code, Fault};

/// An object of names and values, or a list of `{"name", "value"}`. A value that starts with
/// `file://` is read from that file for each request.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["object", "array"]))]
pub struct HeaderSource(Value);

#[derive(Clone, Default)]
pub struct Headers {
    pub map: HeaderMap,
    pub secrets: Secrets,
    /// Those whose values are yet to be read, each with its `file://` reference.
    in_files: Vec<(HeaderName, String)>,
}

impl Headers {
    /// Credentials in `url` become an `Authorization` header, unless one is configured.
    pub fn new(source: Option<&mut HeaderSource>, url: &Url) -> Result<Self, Invalid> {
        let mut headers = Self::default();
        headers.add_credentials(url);
        if let Some(HeaderSource(source)) = source {
            let Fields(Value::Object(given)) = Fields::from(source.clone()) else {
                return Err(Invalid::field(
                    "headers",
                    "must be an object, or a list of {name, value}",
                ));
            };
            for (name, value) in &given {
                headers.add(name, value).map_err(|invalid| invalid.within("headers"))?;
            }
            // Values inside JSON text could not be masked.
            if source.is_string() {
                *source = given.into();
            }
        }
        Ok(headers)
    }

    fn add_credentials(&mut self, url: &Url) {
        for (segment, _) in secret::segments(url).filter(|(_, is_key)| *is_key) {
            self.secrets.add(segment, true);
        }
        for (name, value) in url.query_pairs() {
            let is_credential = secret::names_credential(&name);
            if is_credential || secret::is_key(&name, &value) {
                self.secrets.add(&value, is_credential);
            }
        }
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy());
        if !(user.is_empty() && password.is_empty()) {
            self.secrets.add(if password.is_empty() { &user } else { &password }, true);
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            self.set(header::AUTHORIZATION, &basic, true).expect("base64 is fit for a header");
        }
    }

    fn add(&mut self, given_name: &str, value: &Value) -> Result<(), Invalid> {
        // A name that is not fit may be a whole header, with its value.
        let name = HeaderName::try_from(given_name.trim()).map_err(|_| {
            Invalid::new("a name may hold only letters, digits and marks such as - and _")
        })?;
        let invalid = |problem| Invalid::field(given_name, problem);
        if [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name) {
            return Err(invalid("is set for each request; leave it out"));
        }
        match value.as_str().ok_or_else(|| invalid("must be a string"))?.trim() {
            "file://" => return Err(invalid("needs a path after file://")),
            value if secret::is_reference(value) => self.in_files.push((name, value.to_owned())),
            value => {
                let is_credential = secret::names_credential(given_name);
                self.set(name, value, is_credential).map_err(invalid)?;
            }
        }
        Ok(())
    }

    fn set(
        &mut self,
        name: HeaderName,
        text: &str,
        is_credential: bool,
    ) -> Result<(), &'static str> {
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| "must be one line, with no control character")?;
        value.set_sensitive(is_credential);
        self.map.try_insert(name, value).map_err(|_| "is one header too many")?;
        self.secrets.add(text, is_credential);
        Ok(())
    }

    pub fn needs_files(&self) -> bool {
        !self.in_files.is_empty()
    }

    /// These headers with the values that their files hold now. It blocks.
    pub fn read_files(mut self) -> Result<Self, Fault> {
        for (name, reference) in std::mem::take(&mut self.in_files) {
            let field = format!("headers.{name}");
            let value = emqx_agent_files::secret(&field, &reference)
                .map_err(|problem| Code::ToolUnavailable.because(problem))?;
            self.set(name, &String::from_utf8_lossy(&value), true).map_err(|problem| {
                Code::ToolUnavailable.because(format!("the file of `{field}` {problem}"))
            })?;
        }
        Ok(self)
    }
}
