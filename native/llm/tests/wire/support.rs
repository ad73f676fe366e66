//! A scripted provider, and a conversation with it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use emqx_agent_llm::*;
use parking_lot::Mutex;
pub use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const KEY: &str = "sk-live/0123456789abcdefghij";
pub const KINDS: [ProviderKind; 3] =
    [ProviderKind::Openai, ProviderKind::OpenaiResponse, ProviderKind::Anthropic];

#[derive(Clone, Default)]
pub struct Response {
    pub status: u16,
    pub headers: String,
    pub pieces: Vec<Vec<u8>>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Default)]
pub enum Ending {
    #[default]
    Proper,
    Disconnect,
    Silence,
}

impl Response {
    pub fn header(self, line: &str) -> Self {
        Self { headers: format!("{}{line}\r\n", self.headers), ..self }
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

pub fn status(status: u16, body: impl ToString) -> Response {
    Response { status, pieces: vec![body.to_string().into_bytes()], ..Response::default() }
}

pub fn error(code: u16, message: &str) -> Response {
    status(code, json!({"error": {"message": message}}))
}

/// A stream of these events; a string is sent as it is.
pub fn events(events: impl IntoIterator<Item = Value>) -> Response {
    let frame = |event: Value| {
        format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), str::to_owned))
    };
    Response {
        status: 200,
        pieces: events.into_iter().map(|event| frame(event).into_bytes()).collect(),
        ..Response::default()
    }
}

/// A Chat Completions stream that ends properly.
pub fn chunks(chunks: impl IntoIterator<Item = Value>) -> Response {
    events(chunks.into_iter().chain([finish("stop"), json!("[DONE]")]))
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn text(text: &str) -> Value {
    delta(json!({"content": text}))
}

/// A chunk with one fragment of a call; `fields` are those beside `function`.
pub fn fragment(mut fields: Value, name: impl Into<Value>, arguments: impl Into<Value>) -> Value {
    fields["function"] = json!({"name": name.into(), "arguments": arguments.into()});
    delta(json!({"tool_calls": [fields]}))
}

pub fn a_call() -> Value {
    fragment(json!({"index": 0, "id": "c1"}), "open", "{}")
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

/// The answer "ok", unstreamed, in a form that all three APIs read.
pub fn ok() -> Response {
    let content = json!([{"type": "text", "text": "ok"}]);
    status(
        200,
        json!({"choices": [{"message": {"content": "ok"}}], "content": content, "output": [{"type": "message", "content": content}]}),
    )
}

pub fn user(text: &str) -> Message {
    Message::User { text: text.into(), images: Vec::new() }
}

pub fn calling(id: &str, name: &str, arguments: &str) -> Message {
    let calls = vec![ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }];
    Message::Assistant(Arc::new(Reply { calls, ..Reply::default() }))
}

pub fn result(id: &str, text: &str) -> Message {
    Message::ToolResult {
        call_id: id.into(),
        text: text.into(),
        is_error: false,
        images: Vec::new(),
    }
}

pub fn tool(parameters: Value) -> ToolSpec {
    let parameters = serde_json::value::to_raw_value(&parameters).unwrap();
    ToolSpec { name: "open".into(), description: "Opens a valve".into(), parameters }
}

pub fn calls_of(reply: &Reply) -> Vec<String> {
    reply.calls.iter().map(|call| format!("{}{}", call.name, call.arguments)).collect()
}

#[derive(Default)]
pub struct Log {
    script: VecDeque<Response>,
    pub heads: Vec<String>,
    pub bodies: Vec<String>,
    pub connections: usize,
}

pub struct Talk {
    client: Client,
    pub log: Arc<Mutex<Log>>,
    pub provider: Provider,
    pub dialect: Dialect,
    pub model: &'static str,
    pub instructions: &'static str,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub options: Options,
    pub idle_timeout: Duration,
    pub streamed: Vec<String>,
}

impl Talk {
    pub async fn with(kind: ProviderKind) -> Self {
        #[allow(deprecated, reason = "ring is the TLS backend of this project")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let log = Arc::new(Mutex::new(Log::default()));
        let server_log = log.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, server_log.clone()));
            }
        });
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([]);
        Self {
            client: Client::new(http.build().unwrap()),
            log,
            provider: Provider {
                name: "main".into(),
                kind,
                base_url,
                api_key: KEY.into(),
                anthropic_version: None,
            },
            dialect: Dialect::default(),
            model: "m",
            instructions: "",
            messages: vec![user("hi")],
            tools: Vec::new(),
            options: Options::default(),
            idle_timeout: Duration::from_secs(60),
            streamed: Vec::new(),
        }
    }

    pub async fn chat() -> Self {
        Self::with(ProviderKind::Openai).await
    }

    /// One attempt, which must use up exactly these responses.
    pub async fn attempt(
        &mut self,
        script: impl IntoIterator<Item = Response>,
    ) -> Result<Reply, Failure> {
        self.log.lock().script.extend(script);
        let request = Request {
            model: self.model,
            instructions: self.instructions,
            messages: &self.messages,
            tools: &self.tools,
            options: &self.options,
            idle_timeout: self.idle_timeout,
        };
        self.streamed.clear();
        let mut on_text = |piece: &str| self.streamed.push(piece.to_owned());
        let outcome =
            is_send(self.client.complete(&self.provider, &self.dialect, &request, &mut on_text))
                .await;
        let log = self.log.lock();
        assert!(log.script.is_empty(), "too few requests: {outcome:?}");
        assert!(!log.heads.iter().any(|head| head == "unscripted"), "too many requests");
        outcome
    }

    /// Gets a reply, and adds it to the conversation with a result for each call.
    pub async fn turn(&mut self, response: Response) -> Reply {
        let reply = self.attempt([response]).await.unwrap();
        self.messages.push(Message::Assistant(Arc::new(reply.clone())));
        self.messages.extend(reply.calls.iter().map(|call| result(&call.id, "done")));
        reply
    }

    /// The request that the conversation now makes.
    pub async fn request(&mut self) -> Value {
        self.attempt([ok()]).await.unwrap();
        self.last_request()
    }

    pub fn last_request(&self) -> Value {
        serde_json::from_str(self.log.lock().bodies.last().unwrap()).unwrap()
    }

    /// The request after `refusal` has corrected it, which must also be remembered.
    pub async fn corrected_by(&mut self, refusal: Response) -> Value {
        self.attempt([refusal, ok()]).await.unwrap();
        let corrected = self.last_request();
        assert_eq!(self.request().await, corrected);
        corrected
    }
}

pub async fn reply_to(response: Response) -> Reply {
    Talk::chat().await.turn(response).await
}

pub async fn failure_of(response: Response) -> Failure {
    Talk::chat().await.attempt([response]).await.unwrap_err()
}

fn is_send<T: Send>(future: T) -> T {
    future
}

async fn serve(socket: TcpStream, log: Arc<Mutex<Log>>) -> Option<()> {
    log.lock().connections += 1;
    socket.set_nodelay(true).ok()?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.ok().filter(|&length| length > 0)?;
        }
        let mut body = vec![
            0;
            head.lines()
                .find_map(|line| line.strip_prefix("content-length: "))?
                .parse()
                .ok()?
        ];
        socket.read_exact(&mut body).await.ok()?;
        let Response { status, headers, pieces, ending } = {
            let mut log = log.lock();
            let response = log.script.pop_front();
            log.heads.push(if response.is_some() { head } else { "unscripted".into() });
            log.bodies.push(String::from_utf8(body).unwrap());
            response?
        };
        let mut bytes =
            format!("HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n")
                .into_bytes();
        for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
            bytes.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
        if let Ending::Proper = ending {
            bytes.extend(b"0\r\n\r\n");
        }
        socket.write_all(&bytes).await.ok()?;
        match ending {
            Ending::Proper => {}
            Ending::Disconnect => return None,
            Ending::Silence => std::future::pending().await,
        }
    }
}
