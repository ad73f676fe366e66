//! One MCP session with one server of a device. It ends when its last handle is dropped.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Address, LINK_PREFIX, RPC, SERVER};
use crate::device::rpc::{self, Incoming};
use crate::engine::Engine;
use crate::fault::{Code, Fault, excerpt};
use crate::host::{Properties, Publication};
use crate::{data, outbox};

/// For `initialize` and `tools/list`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a turn is held up for a list of tools.
const LIST_PATIENCE: Duration = Duration::from_secs(3);
const MAX_LIST_BYTES: u64 = 256 << 10;
const MAX_PAGES: u32 = 100;
const MAX_MAIL: usize = 128;

type Answer = oneshot::Sender<Result<Value, Fault>>;

#[derive(Clone)]
pub struct Link {
    pub id: Arc<str>,
    mailbox: mpsc::Sender<Mail>,
    list: watch::Receiver<List>,
}

enum Mail {
    Heard(Bytes),
    Call(Box<Value>, Answer),
    /// Some call is no longer waited for.
    GaveUp,
}

/// The wait for a call's answer. Dropping it before that has come cancels the call.
struct Awaited {
    answered: oneshot::Receiver<Result<Value, Fault>>,
    mailbox: mpsc::WeakSender<Mail>,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if !self.answered.is_terminated()
            && let Some(mailbox) = self.mailbox.upgrade()
        {
            self.answered.close();
            let _ = mailbox.try_send(Mail::GaveUp);
        }
    }
}

struct List {
    tools: Vec<Value>,
    /// While a newer list is on its way, until when it is worth waiting for.
    awaited_until: Option<Instant>,
}

impl Link {
    /// Nobody waits for a server that has failed before.
    pub fn open(engine: &Arc<Engine>, address: Address, is_retry: bool) -> Self {
        let id: Arc<str> = format!("{LINK_PREFIX}{:012x}", rand::random::<u64>() >> 16).into();
        let awaited_until = (!is_retry).then(|| Instant::now() + LIST_PATIENCE);
        let (mailbox, inbox) = mpsc::channel(MAX_MAIL);
        let (announce, list) = watch::channel(List { tools: Vec::new(), awaited_until });
        let (last_request, calls, discovery) = Default::default();
        let session = Session {
            engine: engine.clone(),
            id: id.clone(),
            address,
            list: announce,
            last_request,
            calls,
            discovery,
        };
        engine.spawn(engine.devices.tasks.track_future(session.serve(inbox)));
        Self { id, mailbox, list }
    }

    pub fn has_ended(&self) -> bool {
        self.mailbox.is_closed()
    }

    /// A server that floods its link loses messages, and its calls time out.
    pub fn hear(&self, payload: Bytes) {
        let _ = self.mailbox.try_send(Mail::Heard(payload));
    }

    pub fn tools(&self) -> impl Future<Output = Vec<Value>> + use<> {
        let mut list = self.list.clone();
        async move {
            let awaited_until = list.borrow().awaited_until;
            if let Some(deadline) = awaited_until {
                let _ = timeout_at(deadline, list.wait_for(|it| it.awaited_until.is_none())).await;
            }
            list.borrow().tools.clone()
        }
    }

    pub fn call(
        &self,
        params: Value,
        timeout_ms: u64,
    ) -> impl Future<Output = Result<Value, Fault>> + use<> {
        let (answer, answered) = oneshot::channel();
        let is_sent = self.mailbox.try_send(Mail::Call(params.into(), answer)).is_ok();
        let awaited = Awaited { answered, mailbox: self.mailbox.downgrade() };
        async move {
            let mut awaited = awaited;
            match timeout(Duration::from_millis(timeout_ms), &mut awaited.answered).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(_)) if is_sent => {
                    Err(Code::OutcomeUnknown.because("the device went offline during the call"))
                }
                Ok(Err(_)) => Err(Code::ToolUnavailable.because("the device is offline or busy")),
                Err(_) => Err(Code::Timeout
                    .because(format!("timeout: the device did not answer within {timeout_ms} ms"))),
            }
        }
    }
}

struct Session {
    engine: Arc<Engine>,
    id: Arc<str>,
    address: Address,
    list: watch::Sender<List>,
    last_request: u64,
    calls: HashMap<u64, Answer>,
    discovery: Option<Discovery>,
}

/// The `initialize` or `tools/list` that is unanswered.
struct Discovery {
    request: u64,
    deadline: Instant,
    /// Counts from 1; `initialize` is 0.
    page: u32,
    tools: Vec<Value>,
}

impl Session {
    async fn serve(mut self, mut inbox: mpsc::Receiver<Mail>) {
        self.discover(0, Vec::new(), &Value::Null).await;
        let problem = loop {
            let patience =
                self.discovery.as_ref().map_or(Duration::MAX, |it| it.deadline - Instant::now());
            match timeout(patience, inbox.recv()).await {
                Err(_) => break Some("the server does not answer".to_owned()),
                Ok(None) => break None,
                Ok(Some(Mail::Call(params, answer))) => {
                    // A full mailbox may have lost a `GaveUp`.
                    self.cancel_abandoned().await;
                    let request = self.request("tools/call", *params).await;
                    self.calls.insert(request, answer);
                }
                Ok(Some(Mail::GaveUp)) => self.cancel_abandoned().await,
                Ok(Some(Mail::Heard(payload))) => {
                    if let Break(problem) = self.read(&payload).await {
                        break problem;
                    }
                }
            }
        };
        if let Some(reason) = problem {
            let fields = vec![("topic", self.rpc_topic()), ("reason", reason)];
            self.engine.reporter.warn("mcp_server_failed", || fields);
        }
        let farewell = json!({"jsonrpc": "2.0", "method": "notifications/disconnected"});
        self.send(format!("$mcp-client/presence/{}", self.id), &farewell).await;
    }

    async fn cancel_abandoned(&mut self) {
        let abandoned: Vec<_> = self.calls.extract_if(|_, answer| answer.is_closed()).collect();
        for (request, _) in abandoned {
            let notice =
                rpc::notification("notifications/cancelled", json!({"requestId": request}));
            self.send(self.rpc_topic(), &notice).await;
        }
    }

    async fn read(&mut self, payload: &[u8]) -> ControlFlow<Option<String>> {
        match rpc::read(payload) {
            Incoming::Response { id, outcome } => {
                let request = data::text(&id).parse().unwrap_or(0);
                let outcome = outcome.map_err(|error| {
                    excerpt(&data::text(error.get("message").unwrap_or(&error)), 2000)
                });
                if let Some(answer) = self.calls.remove(&request) {
                    let _ = answer.send(outcome.map_err(|reason| Code::ToolFailed.because(reason)));
                } else if let Some(discovery) = self.discovery.take_if(|it| it.request == request) {
                    return self.discovered(discovery, outcome).await;
                }
            }
            Incoming::Call { id: Some(id), method, .. } => {
                let unknown =
                    || rpc::Error::new(rpc::METHOD_NOT_FOUND, "the agent only answers ping");
                let outcome = (method == "ping").then(|| json!({})).ok_or_else(unknown);
                self.send(self.rpc_topic(), &rpc::response(id, outcome)).await;
            }
            Incoming::Call { method, .. } if method == "notifications/disconnected" => {
                return Break(None);
            }
            Incoming::Call { method, .. }
                if method == "notifications/tools/list_changed"
                    && self.discovery.as_ref().is_none_or(|it| it.page > 0) =>
            {
                self.list.send_modify(|it| it.awaited_until = Some(Instant::now() + LIST_PATIENCE));
                self.discover(1, Vec::new(), &Value::Null).await;
            }
            Incoming::Call { .. } | Incoming::Invalid { .. } => {}
        }
        Continue(())
    }

    async fn discovered(
        &mut self,
        Discovery { page, mut tools, .. }: Discovery,
        outcome: Result<Value, String>,
    ) -> ControlFlow<Option<String>> {
        let result = outcome.map_or_else(|reason| Break(Some(reason)), Continue)?;
        for tool in result["tools"].as_array().into_iter().flatten() {
            if tool["name"].as_str().is_some_and(|name| (1..=128).contains(&name.len())) {
                let mut tool = tool.clone();
                tool["server"] = (*self.address.name).into();
                tools.push(tool);
            }
        }
        if page == MAX_PAGES
            || tools.iter().map(|it| data::measure(it).bytes).sum::<u64>() > MAX_LIST_BYTES
        {
            return Break(Some("its list of tools is over 256 KiB or 100 pages".into()));
        }
        if page == 0 {
            self.send(self.rpc_topic(), &rpc::notification("notifications/initialized", json!({})))
                .await;
        }
        if page == 0 || result["nextCursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) {
            self.discover(page + 1, tools, &result["nextCursor"]).await;
        } else {
            self.list.send_replace(List { tools, awaited_until: None });
        }
        Continue(())
    }

    async fn discover(&mut self, page: u32, tools: Vec<Value>, cursor: &Value) {
        let (method, params) = match (page, cursor) {
            (0, _) => {
                let client = json!({"name": "emqx_agent", "version": env!("CARGO_PKG_VERSION")});
                (
                    "initialize",
                    json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client}),
                )
            }
            (_, Value::Null) => ("tools/list", json!({})),
            (_, cursor) => ("tools/list", json!({"cursor": cursor})),
        };
        let request = self.request(method, params).await;
        self.discovery =
            Some(Discovery { request, deadline: Instant::now() + REQUEST_TIMEOUT, page, tools });
    }

    async fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_request += 1;
        let Address { device_id, name } = &self.address;
        let topic = if method == "initialize" {
            format!("{SERVER}/{device_id}/{name}")
        } else {
            self.rpc_topic()
        };
        self.send(topic, &rpc::request(self.last_request, method, params)).await;
        self.last_request
    }

    fn rpc_topic(&self) -> String {
        [RPC, &self.id, &self.address.device_id, &self.address.name].join("/")
    }

    async fn send(&self, topic: String, message: &Value) {
        let user = [("MCP-COMPONENT-TYPE", "mcp-client"), ("MCP-MQTT-CLIENT-ID", &self.id)];
        let user = user.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let publication = Publication {
            topic,
            payload: data::to_bytes(message),
            qos: 1,
            properties: Properties { user, ..Properties::default() },
            provenance: None,
            lane: outbox::lane(self.address.device_id.as_bytes()),
        };
        self.engine.outbox.post(publication).await;
    }
}
