//! `http`.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Request, Response, StatusCode, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::answer::{AnswerReader, ResultShape, with_answer_fields};
use super::web::{self, Access, HeaderSource, Server};
use super::{Call, Output, Reach, Tool};
use crate::data::{self, Schema};
use crate::definition::{Config, Invalid, SchemaSource};
use crate::engine::Engine;
use crate::fault::{Code, Fault, excerpt};

const MAX_REDIRECTS: usize = 5;

with_answer_fields! {
    /// Calls an HTTP endpoint under a fixed URL.
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct Http {
        /// `get` only reads. The others act, and carry an `Idempotency-Key` header.
        method: Method,
        /// The endpoint. Its path is the prefix that the `path` argument cannot leave, and its
        /// query is always sent. A user and password in it are sent as basic authentication.
        url: String,
        /// What the `query_args` argument of a `get`, or the `body` of any other method, must
        /// satisfy.
        input_schema: Option<SchemaSource>,
        /// Sent with every request. The values are secrets.
        headers: Option<HeaderSource>,
        /// A PEM file of the authorities to trust, in place of the system's.
        #[serde(alias = "ca_file")]
        cacertfile: Option<String>,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl From<Method> for reqwest::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
        }
    }
}

struct Endpoint {
    method: Method,
    server: Server,
    arguments: Arc<Schema>,
    reader: AnswerReader,
    shape: ResultShape,
}

impl Config<Box<dyn Tool>> for Http {
    const TYPE: &'static str = "http";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        let server = Server::new(&self.url, self.headers.as_mut(), self.cacertfile.as_deref())?;
        let input = SchemaSource::read(self.input_schema.as_ref(), "input_schema")?;
        let arguments = arguments(self.method, server.prefix.shown_path(), input)
            .map_err(|invalid| invalid.within("input_schema"))?;
        Ok(Box::new(Endpoint {
            method: self.method,
            server,
            arguments: arguments.into(),
            reader: self.reader(),
            shape: self.result_shape,
        }))
    }
}

/// The argument that `input` describes may be left out if `{}` would do.
fn arguments(method: Method, prefix: &str, input: Option<Value>) -> Result<Schema, Invalid> {
    let path = format!("The complete path, with no query: {prefix} if left out, or one under it.");
    let mut arguments = json!({
        "type": "object",
        "properties": {
            "path": {"type": "string", "description": path},
            "query_args": {"type": "object", "description": "The parameters of the query."},
        },
        "additionalProperties": false,
    });
    let described = if method == Method::Get { "query_args" } else { "body" };
    if let Some(input) = input {
        if Schema::compile(&input)?.check(&json!({})).is_err() {
            arguments["required"] = json!([described]);
        }
        arguments["properties"][described] =
            Schema::nest(input, &format!("/properties/{described}"));
    } else if method != Method::Get {
        arguments["properties"]["body"] = json!({"description": "Any JSON value."});
    }
    Schema::compile(&arguments)
}

#[async_trait]
impl Tool for Endpoint {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    fn scope(&self) -> String {
        let method = reqwest::Method::from(self.method);
        format!("Sends an HTTP {method} request to {}, or a path under it.", self.server.prefix)
    }

    fn reach(&self) -> Reach {
        if self.method == Method::Get { Reach::Reads } else { Reach::Acts }
    }

    async fn status(&self, engine: &Engine) -> Result<(), String> {
        self.server.access(engine).await.map(drop).map_err(|fault| fault.reason)
    }

    async fn call(&self, call: &Call<'_>, mut args: Value) -> Result<Output, Fault> {
        let mut url = self.server.prefix.with_path(args["path"].as_str().unwrap_or_default())?;
        self.add_query(&mut url, &args["query_args"])?;
        let _slot = self.server.slot().await;
        let access = self.server.access(call.engine).await?;
        let mut request = access.request(self.method.into(), url);
        if self.method != Method::Get {
            self.add_effect(&mut request, call, args.get_mut("body").map(Value::take));
        }
        let max_bytes = call.engine.settings().limits.max_result_bytes;
        let mut output = match self.shape {
            ResultShape::Body => self.fetch_body(&access, request, max_bytes).await?,
            ResultShape::Full => self.fetch_full(&access, request, max_bytes).await?,
        };
        access.secrets().hide_in(&mut output.result);
        Ok(output)
    }
}

impl Endpoint {
    /// A list repeats its parameter.
    fn add_query(&self, url: &mut Url, query_args: &Value) -> Result<(), Fault> {
        for (name, given) in query_args.as_object().into_iter().flatten() {
            let invalid = |problem| {
                Code::InvalidArguments
                    .because(format!("query_args.{}: {problem}", excerpt(name, 100)))
            };
            if self.server.prefix.url().query_pairs().any(|(fixed, _)| fixed == *name) {
                return Err(invalid("is fixed by the tool's url; leave it out"));
            }
            for value in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
                if value.is_array() || value.is_object() {
                    return Err(invalid("must be a string, a number, a boolean or a list of them"));
                }
                url.query_pairs_mut().append_pair(name, &data::text(value));
            }
        }
        Ok(())
    }

    /// A string is sent as it is where a content type other than JSON is configured.
    fn add_effect(&self, request: &mut Request, call: &Call, body: Option<Value>) {
        let headers = request.headers_mut();
        if let Ok(key) = HeaderValue::try_from(&call.idempotency_key) {
            headers.insert("idempotency-key", key);
        }
        if let Some(body) = body.or_else(|| (self.method != Method::Delete).then(|| json!({}))) {
            let content_type =
                headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            let is_json =
                content_type.to_str().is_ok_and(|text| text.to_ascii_lowercase().contains("json"));
            let body: Bytes =
                if is_json { data::to_bytes(&body) } else { data::into_payload(body) };
            *request.body_mut() = Some(body.into());
        }
    }

    async fn fetch_body(
        &self,
        access: &Access,
        request: Request,
        max_bytes: u64,
    ) -> Result<Output, Fault> {
        let mut response = self.follow(access, request).await?;
        if !response.status().is_success() {
            return Err(web::refusal(response, access.secrets()).await);
        }
        let body = web::read_body(&mut response, max_bytes).await?;
        self.reader.read(&body, web::content_type(&response))
    }

    async fn fetch_full(
        &self,
        access: &Access,
        request: Request,
        max_bytes: u64,
    ) -> Result<Output, Fault> {
        let mut response = access.client.execute(request).await.map_err(web::request_failed)?;
        let (status, body) = (response.status(), web::read_body(&mut response, max_bytes).await?);
        let mut output = match self.reader.read(&body, web::content_type(&response)) {
            // An error page is seldom in the expected form, and its status must not be lost.
            Err(_) if !status.is_success() => data::from_plain_payload(&body).into(),
            read => read?,
        };
        output.result = Value::from_iter([
            ("body", output.result),
            ("status_code", status.as_u16().into()),
            ("headers", to_object(response.headers())),
        ]);
        Ok(output)
    }

    /// Sends the request, and again wherever a redirect leads within the prefix.
    async fn follow(&self, access: &Access, mut request: Request) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let sent = request.try_clone().expect("the body is not a stream");
            let response = access.client.execute(sent).await.map_err(web::request_failed)?;
            let Some(target) = self.redirect_of(&response) else { return Ok(response) };
            *request.url_mut() = self.server.prefix.admit(&target).map_err(|_| {
                let (status, prefix) = (response.status(), &self.server.prefix);
                Code::ToolFailed.because(format!(
                    "the server answered HTTP {status}, which leads out of {prefix}"
                ))
            })?;
        }
        Err(Code::ToolFailed
            .because(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    /// Only 307 and 308 say that a request which acts has not been carried out.
    fn redirect_of(&self, response: &Response) -> Option<Url> {
        let is_followed = match response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
            status => status.is_redirection() && self.method == Method::Get,
        };
        let location = response.headers().get(LOCATION).filter(|_| is_followed)?;
        response.url().join(location.to_str().ok()?).ok()
    }
}

/// The last of repeated headers counts.
fn to_object(headers: &HeaderMap) -> Value {
    let fields = headers.iter();
    fields.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))).collect()
}
