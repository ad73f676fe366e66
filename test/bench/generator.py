"""The Rust crate in `load`: it sends the events, and plays the model and the endpoint."""

import base64
import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from harness.api import Json
from harness.model import Reply
from harness.model.server import FORMATS, KINDS
from harness.names import LOOPBACK
from harness.package import ROOT

CRATE = "emqx-agent-load"


@dataclass(frozen=True)
class Route:
    """See `load/src/serve.rs`."""

    when: Sequence[str]
    parts: Sequence[str]
    pause_ms: int = 0
    together: int = 1


def document(path: str, content_type: str, body: bytes) -> Route:
    head = _head(content_type, f"content-length: {len(body)}")
    return Route([f"GET {path}"], [_encoded(head + body)])


def completion(
    reply: Reply, *when: str, kind: str = "openai", pause_ms: int = 0, together: int = 1
) -> Route:
    """One HTTP chunk for each event, as providers send them; without a pause, in one write."""
    path, wire = dict(zip(KINDS, FORMATS.items(), strict=True))[kind]
    events = [event for event in (*wire.stream(reply), *wire.ending(reply)) if type(event) is bytes]
    first, *rest = (b"%x\r\n%s\r\n" % (len(event), event) for event in (*events, b""))
    first = _head("text/event-stream", "transfer-encoding: chunked") + first
    paced = len(reply.chunks) if pause_ms else 0
    writes = [first, *rest[:paced]]
    writes[-1] += b"".join(rest[paced:])
    return Route([path, *when], [*map(_encoded, writes)], pause_ms, together)


def _head(content_type: str, framing: str) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\n{framing}\r\n\r\n".encode()


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def build() -> None:
    subprocess.run(["cargo", "build", "--quiet", "--release", "-p", CRATE], cwd=ROOT, check=True)


def start(job: Json, stderr: int | None = None) -> subprocess.Popen[str]:
    process = subprocess.Popen(
        [ROOT / "target/release" / CRATE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )
    assert process.stdin
    with process.stdin:
        json.dump(job, process.stdin)
    process.stdin = None
    return process


@contextmanager
def server(routes: Sequence[Route]) -> Iterator[str]:
    """Yields its URL."""
    with start({"serve": [asdict(route) for route in routes]}) as process:
        assert process.stdout
        try:
            yield f"http://{LOOPBACK}:{int(process.stdout.readline())}"
        finally:
            process.kill()
