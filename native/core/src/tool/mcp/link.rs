//! A tool's session with its MCP server. It is opened on first use, and again after a failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
    ServiceError,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use serde_json::Value;
use tokio::sync::Mutex;

use super::result;
use super::transport::{Transport, fault_in};
use crate::data::Schema;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::tool::Output;
use crate::tool::web::{Secrets, Server};

/// How long the server's description of the tool is used before it is read again.
const LISTING_LIFE: Duration = Duration::from_secs(60);
const MAX_LIST_PAGES: usize = 100;

type Session = RunningService<RoleClient, ClientConfig>;

pub struct Link {
    server: Arc<Server>,
    name: String,
    session: ArcSwapOption<Session>,
    listing: ArcSwapOption<Listing>,
    /// Lets one caller open the session for all.
    opening: Mutex<()>,
}

/// What the server says of the tool.
pub struct Listing {
    pub description: String,
    pub schema: Schema,
    read_at: Instant,
}

impl Link {
    pub fn new(server: Server, name: &str) -> Self {
        let (session, listing, opening) = Default::default();
        Self { server: server.into(), name: name.into(), session, listing, opening }
    }

    /// The last that was read.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.listing.load_full()
    }

    pub async fn open(&self, engine: &Engine) -> Result<(Arc<Session>, Arc<Listing>), Fault> {
        let _alone = self.opening.lock().await;
        let fresh = self.listing().filter(|listing| listing.read_at.elapsed() < LISTING_LIFE);
        match (self.live_session(), fresh) {
            (Some(session), Some(listing)) => Ok((session, listing)),
            _ => self.refresh(engine).await,
        }
    }

    /// Asks the server now whether it has the tool.
    pub async fn check(&self, engine: &Engine) -> Result<(), Fault> {
        self.refresh(engine).await.map(drop)
    }

    pub async fn call(&self, engine: &Engine, args: Value) -> Result<Output, Fault> {
        let _slot = self.server.slot().await;
        let (session, listing) = self.open(engine).await?;
        listing.schema.check(&args).map_err(|problem| {
            Code::InvalidArguments
                .because(format!("invalid arguments for {}: {problem}", self.name))
        })?;
        let access = self.server.access(engine).await?;
        let mut request = CallToolRequestParams::new(self.name.clone());
        request.arguments = crate::definition::object(args).ok();
        let answer = session.peer().call_tool(request).await;
        result::read(
            answer.map_err(|error| self.failed(error, access.secrets()))?,
            access.secrets(),
        )
    }

    fn live_session(&self) -> Option<Arc<Session>> {
        self.session.load_full().filter(|session| !session.is_transport_closed())
    }

    async fn refresh(&self, engine: &Engine) -> Result<(Arc<Session>, Arc<Listing>), Fault> {
        let access = self.server.access(engine).await?;
        let session = match self.live_session() {
            Some(session) => session,
            None => Arc::new(self.connect(engine, access.secrets()).await?),
        };
        self.session.store(Some(session.clone()));
        let listing = Arc::new(self.list(&session, access.secrets()).await?);
        self.listing.store(Some(listing.clone()));
        Ok((session, listing))
    }

    async fn connect(&self, engine: &Engine, secrets: &Secrets) -> Result<Session, Fault> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.server.prefix.to_string())
            .max_concurrent_requests(Server::MAX_CALLS_IN_FLIGHT);
        let transport = Transport::new(self.server.clone(), engine);
        let transport = StreamableHttpClientTransport::with_client(transport, config);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let us = Implementation::new("emqx_agent", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), us);
        let session = client.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| {
            let cause = why_not_connected(error, secrets);
            Code::ToolUnavailable
                .because(format!("no MCP session with {}: {cause}", self.server.prefix))
        })?;
        // Its cache would answer for a server that is down.
        session.set_response_cache_config(rmcp::service::ClientCacheConfig::disabled()).await;
        Ok(session)
    }

    async fn list(&self, session: &Session, secrets: &Secrets) -> Result<Listing, Fault> {
        let tools = session.list_all_tools_with_max_pages(MAX_LIST_PAGES).await;
        let tools = tools.map_err(|error| self.failed(error, secrets))?.items;
        let unavailable = |problem: String| Code::ToolUnavailable.because(secrets.quote(&problem));
        let tool = tools.iter().find(|tool| tool.name == self.name).ok_or_else(|| {
            let names: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
            unavailable(format!(
                "the MCP server has no tool {}; its tools are: {}",
                self.name,
                names.join(", ")
            ))
        })?;
        let mut told = Value::from_iter([
            ("description", tool.description.as_deref().into()),
            ("schema", Value::Object((*tool.input_schema).clone())),
        ]);
        secrets.hide_in(&mut told);
        let schema = Schema::compile(&told["schema"])
            .map_err(|invalid| unavailable(format!("the schema of the MCP tool is {invalid}")))?;
        let description = told["description"].as_str().unwrap_or_default().to_owned();
        Ok(Listing { description, schema, read_at: Instant::now() })
    }

    /// Unless the server itself answered, the next call starts afresh: it may have been replaced.
    fn failed(&self, error: ServiceError, secrets: &Secrets) -> Fault {
        let failed = |text: String| Code::ToolFailed.because(secrets.quote(&text));
        if let ServiceError::McpError(error) = error {
            return failed(format!("the MCP server reported an error: {}", error.message));
        }
        self.session.store(None);
        match error {
            ServiceError::TransportSend(error) => fault_in(error, secrets),
            other => failed(format!("the MCP request failed: {other}")),
        }
    }
}

fn why_not_connected(error: ClientInitializeError, secrets: &Secrets) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            why_not_connected(*fallback, secrets)
        }
        ClientInitializeError::TransportError { error, .. } => fault_in(error, secrets).reason,
        other => secrets.quote(&other.to_string()),
    }
}
