//! What only the standalone binary does. What it shares with EMQX is tested in `test/e2e`.
#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

const PLUGIN_API: &str = "/api/v5/plugin_api/emqx_agent";

struct Server {
    process: Child,
    address: String,
    token: String,
    _stdout: BufReader<ChildStdout>,
}

fn serve(data: &Path, mqtt: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_emqx-agent"));
    command.args(["serve", "--mqtt", mqtt, "--ws", "0", "--http", "0", "--data"]).arg(data);
    command.env_clear();
    command
}

fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let mut lines = stdout.by_ref().lines().map(Result::unwrap);
        let line = lines.find(|line| line.starts_with("Log in")).expect("a login link");
        let link = line.split_once("http://").unwrap().1;
        let (address, token) = link.split_once("/login?token=").unwrap();
        Self { process, address: address.to_owned(), token: token.to_owned(), _stdout: stdout }
    }

    /// The whole response to a request line such as `GET /status`.
    fn send(&self, line: &str, header: &str, body: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        write!(socket, "{line} HTTP/1.0\r\n{header}\r\ncontent-length: {length}\r\n\r\n{body}")
            .unwrap();
        std::io::read_to_string(socket).unwrap()
    }

    fn call(&self, line: &str, body: &str) -> String {
        self.send(line, &format!("authorization: Bearer {}", self.token), body)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

#[test]
fn a_start_that_cannot_work_names_the_cause() {
    let data = TempDir::new().unwrap();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap().to_string();
    assert_has(&failure(&mut serve(data.path(), &address)), &[&address, "--mqtt", "in use"]);
    assert_has(&failure(serve(data.path(), "0").env("EMQX_API_CREDS", "key")), &["key:secret"]);

    let _first = Server::start(&mut serve(data.path(), "0"));
    assert_has(&failure(&mut serve(data.path(), "0")), &["--data", "another emqx-agent"]);
}

#[test]
fn the_login_link_opens_the_plugin_api_and_nothing_else() {
    let data = TempDir::new().unwrap();
    let server = Server::start(&mut serve(data.path(), "0"));
    let mode = data.path().join("api-key").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let cookie = format!("cookie: emqx_auth={}", server.token);
    let login = server.send(&format!("GET /login?token={}", server.token), "accept: */*", "");
    assert_has(&login, &[&format!("set-{cookie};"), &format!("location: {PLUGIN_API}/ui")]);
    let providers = format!("GET {PLUGIN_API}/providers");
    assert_has(&server.send(&providers, &cookie, ""), &["200 OK"]);

    assert_has(&server.send("GET /api/v5/ai/providers", &cookie, ""), &["401 Unauthorized"]);
    assert_has(&server.send(&providers, "cookie: emqx_auth=x", ""), &["401 Unauthorized"]);
    assert_has(&server.send("GET /login?token=x", "accept: */*", ""), &["401 Unauthorized"]);
}

#[test]
fn the_key_and_the_configuration_survive_a_kill() {
    let data = TempDir::new().unwrap();
    let settings = concat!("/api/v5/plugins/emqx_agent-", env!("CARGO_PKG_VERSION"), "/config");
    let first = Server::start(&mut serve(data.path(), "0"));
    first.call("POST /api/v5/ai/providers", r#"{"name": "main", "api_key": "k"}"#);
    first.call("POST /api/v5/streams", r#"{"name": "log", "topic_filter": "log/#"}"#);
    first.call(&format!("PUT {settings}"), r#"{"worker_threads": 3}"#);
    let token = first.token.clone();
    drop(first);

    let second = Server::start(&mut serve(data.path(), "0"));
    assert_eq!(second.token, token);
    assert_has(&second.call("GET /api/v5/ai/providers/main", ""), &["200 OK"]);
    assert_has(&second.call("GET /api/v5/stream/log", ""), &["200 OK"]);
    assert_has(&second.call(&format!("GET {settings}"), ""), &[r#"{"worker_threads":3}"#]);
}

#[test]
fn the_example_can_be_set_up_again_with_a_model() {
    let data = TempDir::new().unwrap();
    let pipeline = format!("GET {PLUGIN_API}/pipelines/example-overheat");
    let plain = Server::start(serve(data.path(), "0").arg("--example")).call(&pipeline, "");
    assert!(plain.contains("call_tool") && !plain.contains("llm_loop"), "{plain}");

    let model = [
        ("OPENAI_API_KEY", "k"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:1/v1"),
        ("OPENAI_MODEL", "small"),
    ];
    let server = Server::start(serve(data.path(), "0").arg("--example").envs(model));
    assert_has(&server.call(&pipeline, ""), &["llm_loop", r#""model":"small""#]);
    assert_has(&server.call("GET /api/v5/ai/providers", ""), &["127.0.0.1:1/v1"]);
}

#[test]
fn a_signal_ends_it_cleanly() {
    let data = TempDir::new().unwrap();
    for signal in ["TERM", "INT"] {
        let mut server = Server::start(&mut serve(data.path(), "0"));
        let kill = format!("kill -{signal} {}", server.process.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(server.process.wait().unwrap().success());
    }
}
