"""The examples in the Markdown files. The words after a code block's language say how it is run:

json POST /tools         Sent there. `PATCH` merges it into what a `GET` gives, and puts that back.
json PUBLISH topic       Published by an operator.
json FILE name           Saved for the page's commands.
json IS source           Found, with these values, somewhere in what the source gives.
json LIKE source         The same, with any values of these types.
sh                       Run by bash. A following "This prints `text`" is checked.
sh ELSEWHERE             Run by another test.
yaml                     The paths that it names answer a GET.

Blocks that build or measure (`make`, `cargo`, `python -m`) are left out.
A source is `GET /path`, `POST /path body`, or a topic filter. Paths are under the plugin's API,
unless they start with `/api/v5`.
"""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.agent import Agent
from harness.api import Json, checked
from harness.broker import CREDENTIALS
from harness.names import LOOPBACK
from harness.package import PLUGIN, ROOT
from harness.wait import PATIENCE, eventually

BLOCK = re.compile(r"^```(\w+) ?([^\n]*)\n(.*?)^```(?:\n\nThis prints `(.*?)`)?", re.M | re.S)
BUILD = re.compile(r"(^| )(make|cargo|python3? -m) ", re.M)
# A pause in an example stands for a subscriber's start, which a crowded machine can delay.
PRELUDE = """
curl() { command curl --noproxy '*' --no-progress-meter --fail-with-body "$@"; }
mosquitto_pub() { command mosquitto_pub -h "$HOST" -p "$PORT" "$@"; }
mosquitto_sub() { stdbuf -oL mosquitto_sub -d -h "$HOST" -p "$PORT" "$@"; }
sleep() { until grep -q Subscribed printed; do command sleep 0.05; done; }
"""


@dataclass(frozen=True)
class Example:
    language: str
    how: str
    text: str
    prints: str


def examples(page: str) -> list[Example]:
    found = (Example(*block) for block in BLOCK.findall((ROOT / page).read_text()))
    return [it for it in found if not (it.language == "sh" and BUILD.search(it.text))]


def pages() -> list[str]:
    """Those that have examples."""
    files = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return list(filter(examples, (str(file.relative_to(ROOT)) for file in files)))


def example_setup(name: str) -> Json:
    """A set-up in `examples/`, as `POST /import` takes it."""
    return json.loads((ROOT / f"examples/{name}.json").read_text())


class Reader:
    """Follows a page against one broker, in `folder`."""

    def __init__(self, agent: Agent, page: str, folder: Path) -> None:
        self.agent, self.folder, self.examples = agent, folder, examples(page)
        broker = agent.broker
        #: Stands in for every web server that the page names.
        self.endpoint = agent.endpoint()
        #: What stands in for the addresses and files that the page makes up, by regular expression.
        self.stand_ins = {
            r"https://\w+\.example\.com|http://127\.0\.0\.1:8000": self.endpoint.url,
            r"http://(localhost|127\.0\.0\.1):18083/api/v5": broker.url,
        }
        #: For its commands.
        self.variables = {
            "EMQX_API_CREDS": ":".join(CREDENTIALS),
            "API": broker.api.url,
            "HOST": LOOPBACK,
            "PORT": str(broker.mqtt_port),
        }
        sources = (example.how.partition(" ") for example in self.examples)
        topics = [it for verb, _, it in sources if verb in ("IS", "LIKE") and " /" not in it]
        self._heard = {topic: agent.client.subscribe_json(topic) for topic in topics}

    def follow(self) -> None:
        for example in self.examples:
            try:
                self._follow(example)
            except Exception as error:
                error.add_note(f"in ```{example.language} {example.how}\n{example.text}")
                raise

    def run(self, example: Example) -> None:
        printed = self.folder / "printed"
        with printed.open("wb") as output:
            shell = subprocess.Popen(
                ["bash", "-euc", PRELUDE + self._localized(example)],
                cwd=self.folder,
                env=os.environ | self.variables,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            assert shell.wait(PATIENCE) == 0, printed.read_text()
            eventually(lambda: example.prints in printed.read_text(), f"`{example.prints}`")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    def _follow(self, example: Example) -> None:
        verb, _, target = example.how.partition(" ")
        text = self._localized(example)
        match example.language, verb:
            case "sh", "":
                self.run(example)
            case "sh", "ELSEWHERE":
                pass
            case "yaml", "":
                for path in re.findall(r"/api/v5(\S+)", text):
                    assert self.agent.broker.core.status(path) == 200
            case "json", "POST" | "PUT":
                self._send(verb, target, json.loads(text))
            case "json", "PATCH":
                self._send("PUT", target, self._send("GET", target) | json.loads(text))
            case "json", "PUBLISH":
                self.agent.client.publish(target, text, qos=1)
            case "json", "FILE":
                (self.folder / target).write_text(text)
            case "json", "IS" | "LIKE":
                shown, is_exact = json.loads(example.text), verb == "IS"
                eventually(lambda: holds(self._read(target), shown, is_exact), "such an answer")
            case _:
                raise AssertionError(f"say how this example is run:\n{__doc__}")

    def _localized(self, example: Example) -> str:
        text = example.text
        for pattern, stand_in in self.stand_ins.items():
            text = re.sub(pattern, stand_in, text)
        return text

    def _read(self, source: str) -> Json:
        if source in self._heard:
            return self._heard[source].all
        method, path, *body = source.split(" ", 2)
        return self._send(method, path, *map(json.loads, body))

    def _send(self, method: str, path: str, body: Json = None) -> Json:
        broker = self.agent.broker
        api = broker.core if path.startswith("/api/v5") else broker.api
        path = path.removeprefix("/api/v5").replace("<plugin>", PLUGIN)
        return checked(api.request(method, path, body))


def holds(whole: Json, shown: Json, is_exact: bool) -> bool:
    parts = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list) else ()
    return fits(whole, shown, is_exact) or any(holds(part, shown, is_exact) for part in parts)


def fits(actual: Json, shown: Json, is_exact: bool) -> bool:
    """An example may leave out fields and items."""
    match actual, shown:
        case dict(), dict():
            return all(key in actual and fits(actual[key], shown[key], is_exact) for key in shown)
        case list(), list():
            return all(any(fits(item, wanted, is_exact) for item in actual) for wanted in shown)
        case _ if is_exact:
            return bool(actual == shown)
        case _:
            return type(actual) is type(shown)
