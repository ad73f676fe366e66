"""What the two hosts have in common."""

import os
import secrets
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.api import Api, Json
from harness.names import LOOPBACK, free_port, unique
from harness.package import PLUGIN
from harness.wait import PATIENCE, eventually

PLUGIN_PATH = "/plugin_api/emqx_agent"
BOOT_PATIENCE = 8 * PATIENCE
# One API key for all brokers, since the nodes of a cluster share theirs.
CREDENTIALS = ("test-key", secrets.token_hex(16))


class Broker(ABC):
    """A broker process with its own folder and ports, which it keeps across restarts.

    As a context manager it is started on entry, and killed and erased on exit.
    """

    _administrator = CREDENTIALS

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="emqx-agent-"))
        self.data_dir = self.folder / "data"
        self.mqtt_port, self.ws_port, self.http_port = free_port(), free_port(), free_port()
        self.url = f"http://{LOOPBACK}:{self.http_port}/api/v5"
        #: The broker's own REST API.
        self.core = Api(self.url, CREDENTIALS)
        #: The plugin's REST API.
        self.api = Api(self.url + PLUGIN_PATH, CREDENTIALS)
        self._process: subprocess.Popen[bytes] | None = None
        self._log = self.folder / "console.log"

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _variables(self) -> dict[str, str]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def plugin(self) -> str:
        """The name and version in the paths of EMQX's plugin API."""
        return PLUGIN

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process, "the broker was never started"
        return self._process.pid

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    @abstractmethod
    def journal_dir(self) -> Path: ...

    def start(self, *, healthy: bool = True) -> None:
        """Returns once the broker, and the agent in it, serve requests and, unless told otherwise,
        are healthy."""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command(),
                env=self._environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._await(self._is_ready if healthy else self._is_serving, "the broker to start")

    def stop(self) -> None:
        """An orderly stop."""
        if self._process:
            self._process.terminate()
            self._process.wait(BOOT_PATIENCE)

    def kill(self) -> None:
        """`kill -9`."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self, *, kill: bool = False) -> None:
        if kill:
            self.kill()
        else:
            self.stop()
        self.start()

    def close(self) -> None:
        self.kill()
        self.core.close()
        self.api.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def log_in(self) -> str:
        """An administrator's token, as the dashboard keeps it in the cookie `emqx_auth`."""
        username, password = self._administrator
        return str(self.core.post("/login", {"username": username, "password": password})["token"])

    def settings(self) -> Json:
        return self.core.get(f"/plugins/{self.plugin}/config")

    def configure(self, settings: Json) -> None:
        """Replaces the plugin's settings; what is left out takes its default."""
        self.core.put(f"/plugins/{self.plugin}/config", settings)

    def alarms(self) -> set[str]:
        """The names of the alarms that are raised."""
        return {alarm["name"] for alarm in self.core.get("/alarms", activated="true")["data"]}

    def add_provider(
        self, kind: str, url: str, api_key: str, name: str | None = None, **fields: Json
    ) -> str:
        """Returns the new provider's name."""
        name = name or unique("provider")
        provider = {"name": name, "type": kind, "base_url": url, "api_key": api_key}
        self.core.post("/ai/providers", provider | fields)
        return name

    def add_stream(self, *, last_value: bool, name: str | None = None, **fields: Json) -> str:
        """Returns the new stream's name."""
        name = name or unique("stream")
        stream = {"name": name, "topic_filter": f"{name}/#", "is_lastvalue": last_value}
        self.core.post("/streams", stream | fields)
        return name

    def _is_serving(self) -> bool:
        return self.api.status("/providers") == 200

    def _environment(self) -> dict[str, str]:
        """EMQX reads `EMQX_…` variables as configuration, so the caller's are left out."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("EMQX_")}
        return inherited | self._variables()

    def _await(self, check: Callable[[], bool], what: str) -> None:
        try:
            eventually(lambda: not self.is_running or check(), what, BOOT_PATIENCE)
        except TimeoutError as error:
            error.add_note(self.log[-4000:])
            raise
        if not self.is_running:
            raise RuntimeError(f"the broker ended while waiting for {what}:\n{self.log[-4000:]}")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
