//! The HTTP requests that rmcp asks for. Its own client hands a server's JSON straight to
//! serde_json, which [`emqx_agent_json`] explains is not safe, and puts URLs in its errors.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arc_swap::ArcSwap;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ClientResult, ErrorCode, ErrorData, JsonRpcRequest,
    ServerJsonRpcMessage, ServerRequest,
};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_core::{SseDecoder, SseEvent};

use super::result;
use crate::data;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::settings::Settings;
use crate::tool::too_large;
use crate::tool::web::{self, Access, Secrets, Server};

const SESSION_ID: &str = "mcp-session-id";
/// A list of tools is no result, so a low limit on results does not apply to it.
const MAX_OTHER_ANSWER_BYTES: u64 = 16 << 20;

type Error = StreamableHttpError<Fault>;
type ProtocolHeaders = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Transport {
    server: Arc<Server>,
    shared_client: Client,
    settings: Arc<ArcSwap<Settings>>,
}

impl Transport {
    pub fn new(server: Arc<Server>, engine: &Engine) -> Self {
        Self { server, shared_client: engine.http.clone(), settings: engine.live_settings() }
    }

    async fn send(
        &self,
        message: Option<&ClientJsonRpcMessage>,
        session: Option<&str>,
        protocol_headers: &ProtocolHeaders,
    ) -> Result<(Response, Access), Fault> {
        let access = self.server.access_through(&self.shared_client).await?;
        let method = if message.is_some() { Method::POST } else { Method::DELETE };
        let mut request = access.request(method, self.server.prefix.url().clone());
        *request.body_mut() = message.map(|message| data::to_bytes(message).into());
        let headers = request.headers_mut();
        headers.extend(protocol_headers.clone());
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(id) = session.and_then(|id| HeaderValue::try_from(id).ok()) {
            headers.insert(SESSION_ID, id);
        }
        Ok((access.client.execute(request).await.map_err(web::request_failed)?, access))
    }

    /// The answer is the body, or the first event in it that is an answer. A request that comes
    /// before it is answered, since the server may be waiting for that.
    async fn read_answer(
        &self,
        mut response: Response,
        max_bytes: u64,
        session: Option<&str>,
        headers: &ProtocolHeaders,
    ) -> Result<ServerJsonRpcMessage, Fault> {
        if !web::content_type(&response).is_some_and(|given| given.starts_with("text/event-stream"))
        {
            return parse(&web::read_body(&mut response, max_bytes).await?);
        }
        let mut decoder = SseDecoder::with_limit(
            NonZeroUsize::new(max_bytes as usize).unwrap_or(NonZeroUsize::MIN),
        );
        while let Some(mut chunk) = response.chunk().await.map_err(web::request_failed)? {
            while let Some(event) = decoder.next(&mut chunk) {
                let message = match event.map_err(|_| too_large(max_bytes))? {
                    SseEvent::Message(event) if !event.data.trim().is_empty() => {
                        parse(event.data.as_bytes())?
                    }
                    _ => continue,
                };
                match message {
                    ServerJsonRpcMessage::Request(asked) => {
                        self.send(Some(&reply_to(asked)), session, headers).await?;
                    }
                    ServerJsonRpcMessage::Notification(_) => {}
                    answer => return Ok(answer),
                }
            }
        }
        Err(Code::ToolFailed.because("the MCP server ended its stream without an answer"))
    }
}

impl StreamableHttpClient for Transport {
    type Error = Fault;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let (response, access) =
            self.send(Some(&message), session.as_deref(), &headers).await.map_err(Error::Client)?;
        let (status, request) = (response.status(), message.into_request());
        match request {
            _ if status == StatusCode::NOT_FOUND && session.is_some() => Err(Error::SessionExpired),
            // This is how a server of an older protocol version says that it needs `initialize`.
            Some((ClientRequest::DiscoverRequest(_), id)) if status.is_client_error() => {
                let refused = ErrorData::invalid_request(status.to_string(), None);
                Ok(StreamableHttpPostResponse::Json(
                    ServerJsonRpcMessage::error(refused, Some(id)),
                    None,
                ))
            }
            _ if !status.is_success() => {
                Err(Error::Client(web::refusal(response, access.secrets()).await))
            }
            None => Ok(StreamableHttpPostResponse::Accepted),
            Some((request, _)) => {
                let max_bytes = match request {
                    ClientRequest::CallToolRequest(_) => {
                        self.settings.load().limits.max_result_bytes
                    }
                    _ => MAX_OTHER_ANSWER_BYTES,
                };
                let given = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok());
                let given = given.map(String::from);
                let session = given.as_deref().or(session.as_deref());
                let answer = self.read_answer(response, max_bytes, session, &headers).await;
                Ok(StreamableHttpPostResponse::Json(answer.map_err(Error::Client)?, given))
            }
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<(), Error> {
        self.send(None, Some(&session), &headers).await.map(drop).map_err(Error::Client)
    }

    /// A tool listens for nothing but answers, so it holds no socket while it is idle.
    async fn get_stream(
        &self,
        _uri: Arc<str>,
        _session: Option<Arc<str>>,
        _last_event_id: Option<String>,
        _token: Option<String>,
        _headers: ProtocolHeaders,
    ) -> Result<BoxedSseResponse, Error> {
        Err(Error::ServerDoesNotSupportSse)
    }
}

fn reply_to(
    JsonRpcRequest { id, request, .. }: JsonRpcRequest<ServerRequest>,
) -> ClientJsonRpcMessage {
    if let ServerRequest::PingRequest(_) = request {
        return ClientJsonRpcMessage::response(ClientResult::empty(()), id);
    }
    let refusal = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "the agent only answers ping", None);
    ClientJsonRpcMessage::error(refusal, Some(id))
}

fn parse(text: &[u8]) -> Result<ServerJsonRpcMessage, Fault> {
    result::decode(text)
        .map_err(|_| Code::ToolFailed.because("the server's answer is not an MCP message"))
}

/// The fault of [`Transport`] that rmcp wrapped, or else rmcp's own words.
pub fn fault_in(error: DynamicTransportError, secrets: &Secrets) -> Fault {
    match error.error.downcast_ref() {
        Some(Error::Client(fault)) => fault.clone(),
        _ => Code::ToolFailed
            .because(secrets.quote(&format!("the MCP request failed: {}", error.error))),
    }
}
