"""A scripted HTTP server that records what it is asked."""

import json
import socket
import ssl
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qs, urlsplit

import trustme

from harness.api import Json
from harness.names import LOOPBACK
from harness.wait import Gate, Inbox

Q = TypeVar("Q")
A = TypeVar("A")


@dataclass(frozen=True)
class Request:
    method: str
    #: The path and query exactly as they were sent.
    target: str
    #: With lower-case names.
    headers: dict[str, str]
    body: bytes
    #: The client's port, which tells connections apart.
    port: int
    #: When it arrived, on the monotonic clock.
    time: float

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, list[str]]:
        return parse_qs(urlsplit(self.target).query, keep_blank_values=True)

    @property
    def json(self) -> Json:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    status: int = 200
    #: Bytes are sent whole. A sequence is sent chunked, waiting at each gate.
    body: bytes | Sequence[bytes | Gate] = b""
    headers: dict[str, str] = field(default_factory=dict)
    #: Nothing is sent until this opens.
    gate: Gate | None = None
    #: The connection is closed where the body would have ended properly.
    cut: bool = False

    @classmethod
    def json(
        cls, value: Json, status: int = 200, headers: dict[str, str] | None = None, **options: Any
    ) -> "Response":
        headers = {"content-type": "application/json"} | (headers or {})
        return cls(status, json.dumps(value).encode(), headers, **options)


class Script(Generic[Q, A]):
    """Answers in the order given, then a standing one. An answer may be a function."""

    def __init__(self, otherwise: A) -> None:
        self._queued: deque[A | Callable[[Q], A]] = deque()
        self._standing: A | Callable[[Q], A] = otherwise

    def script(self, *answers: A | Callable[[Q], A]) -> None:
        self._queued.extend(answers)

    def always(self, answer: A | Callable[[Q], A]) -> None:
        self._standing = answer

    def _answer_to(self, request: Q) -> A:
        try:
            answer = self._queued.popleft()
        except IndexError:
            answer = self._standing
        return answer(request) if callable(answer) else answer


class Endpoint(Script[Request, Response]):
    """With `tls`, its certificate is for 127.0.0.1 and localhost, and signed by `ca_file`."""

    def __init__(self, *, tls: bool = False, port: int = 0) -> None:
        super().__init__(Response.json({"error": "no response is scripted"}, 404))
        self.requests: Inbox[Request] = Inbox("the endpoint")
        self._server = _Server(port, self._respond)
        self._folder = tempfile.TemporaryDirectory(prefix="emqx-agent-")
        self.ca_file = Path(self._folder.name) / "ca.pem"
        if tls:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.ca_file)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert(LOOPBACK, "localhost").configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.close()
        self._folder.cleanup()

    def _respond(self, request: Request) -> Response:
        response = self._answer_to(request)
        self.requests.put(request)
        return response


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int, respond: Callable[[Request], Response]) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.respond = respond
        self.gates: list[Gate] = []
        self.connections: set[socket.socket] = set()

    def close(self) -> None:
        # Shutting the listener down wakes `serve_forever`, which would otherwise poll.
        for connection in (self.socket, *self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for gate in self.gates:
            gate.open()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        port = self.client_address[1]
        self._send(
            self.server.respond(
                Request(self.command, self.path, headers, body, port, time.monotonic())
            )
        )

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve  # noqa: N815

    def _send(self, response: Response) -> None:
        if response.gate:
            self._wait_at(response.gate)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.close_connection = response.cut
        if isinstance(response.body, bytes):
            self.send_header("content-length", str(len(response.body) + response.cut))
            self.end_headers()
            self.wfile.write(response.body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for part in response.body:
            if isinstance(part, Gate):
                self._wait_at(part)
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        if not response.cut:
            self.wfile.write(b"0\r\n\r\n")

    def _wait_at(self, gate: Gate) -> None:
        self.server.gates.append(gate)
        gate.wait()

    def log_message(self, *_: Any) -> None:
        """Requests are recorded, not logged."""
