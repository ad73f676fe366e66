"""Throwaway EMQX nodes, made from the installation at `EMQX_HOME`, which is never written to."""

import json
import secrets
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import package
from harness.api import Json, checked
from harness.broker import BOOT_PATIENCE, CREDENTIALS, Broker
from harness.names import LOOPBACK, free_port

# EMQX adds the number that ends a node's name to these ports.
DISTRIBUTION_BASE, RPC_BASE = 4370, 5370
COOKIE = secrets.token_hex(16)
DASHBOARD_PASSWORD = f"Pw-{secrets.token_hex(8)}"


class Emqx(Broker):
    """One node. Its first start installs and starts `tarball`, if there is one.

    `config` holds further settings of EMQX, by dotted path.
    """

    _administrator = ("admin", DASHBOARD_PASSWORD)

    def __init__(
        self,
        tarball: Path | None = package.TARBALL,
        *,
        streams: bool = True,
        config: dict[str, Json] | None = None,
    ) -> None:
        super().__init__()
        number = free_port(RPC_BASE - DISTRIBUTION_BASE) - DISTRIBUTION_BASE
        self.node = f"agent{number}@{LOOPBACK}"
        self.plugins_dir = self.folder / "plugins"
        self._to_install = tarball
        self._installed: str | None = None
        self._streams = streams
        self._borrow_release()
        self._write_config(config or {})

    @property
    def plugin(self) -> str:
        assert self._installed, "no plugin is installed"
        return self._installed

    @property
    def journal_dir(self) -> Path:
        return self.data_dir / "emqx_agent/journal"

    def start(self, *, healthy: bool = True) -> None:
        super().start(healthy=healthy)
        if tarball := self._to_install:
            self._to_install = None
            self.install(tarball)

    def ctl(self, *arguments: str) -> str:
        """The output of `emqx ctl`."""
        return self._run("ctl", *arguments)

    def eval(self, erlang: str) -> str:
        """The printed value of an Erlang expression, evaluated on the node."""
        return self._run("eval", erlang)

    def upload(self, tarball: Path) -> None:
        """Installs a package as the dashboard does, without starting it."""
        self.ctl("plugins", "allow", package.plugin_name(tarball))
        files = {"plugin": (tarball.name, tarball.read_bytes(), "application/gzip")}
        checked(self.core.request("POST", "/plugins/install", files=files))

    def install(self, tarball: Path) -> None:
        self.upload(tarball)
        self._installed = package.plugin_name(tarball)
        self.start_plugin()

    def uninstall(self) -> None:
        self.core.delete(f"/plugins/{self.plugin}")
        self._installed = None

    def start_plugin(self) -> None:
        self.core.put(f"/plugins/{self.plugin}/start")
        self.await_plugin(self.plugin)

    def stop_plugin(self) -> None:
        self.core.put(f"/plugins/{self.plugin}/stop")

    def plugin_status(self) -> Json:
        """The plugin's `status` on this node and, while it runs, its `health_status`."""
        nodes = self.core.get(f"/plugins/{self.plugin}")["running_status"]
        return next((status for status in nodes if status["node"] == self.node), {})

    def await_plugin(self, name: str) -> None:
        """Waits until this plugin, however it came to be installed, is running and healthy."""
        self._installed = name
        self._await(self._plugin_is_healthy, f"{name} to be healthy")

    def enable_streams(self) -> None:
        self.core.put("/streams/config", self.core.get("/streams/config") | {"enable": True})
        self._streams = True
        self._await(self._is_ready, "streams to start")

    def join(self, other: "Emqx") -> None:
        answer = self.ctl("cluster", "join", other.node)
        assert "successfully" in answer, answer
        self._await(self._is_ready, "the node to rejoin")

    def _command(self) -> list[str]:
        return [str(self.folder / "bin/emqx"), "foreground"]

    def _variables(self) -> dict[str, str]:
        return {"EMQX_NODE__NAME": self.node, "EMQX_LOG_DIR": str(self.folder / "log")}

    def _is_ready(self) -> bool:
        return (
            self.core.status("/streams" if self._streams else "/plugins") == 200
            and self.core.status("/status") == 200
            and (self._installed is None or self._plugin_is_healthy())
        )

    def _plugin_is_healthy(self) -> bool:
        if not self._is_serving():
            return False
        return bool(self.plugin_status().get("health_status", {}).get("status") == "ok")

    def _run(self, *arguments: str) -> str:
        done = subprocess.run(
            [self.folder / "bin/emqx", *arguments],
            env=self._environment() | {"ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=BOOT_PATIENCE,
        )
        assert done.returncode == 0, f"emqx {' '.join(arguments)}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def _borrow_release(self) -> None:
        """Makes the folder a release of its own: `bin/emqx` looks for `etc` beside itself."""
        home = package.EMQX_HOME
        assert home, "EMQX_HOME is not set"
        for copied in ("bin", "etc", "releases"):
            shutil.copytree(home / copied, self.folder / copied)
        for shared in (home / "lib", *home.glob("erts-*"), *home.glob("dynlibs")):
            (self.folder / shared.name).symlink_to(shared)
        for own in (self.data_dir, self.plugins_dir):
            own.mkdir()
        # A system package names its own folders and user here; the last assignment wins.
        with (self.folder / "releases/emqx_vars").open("a") as variables:
            variables.write(f'\nEMQX_ETC_DIR="{self.folder}/etc"\nRUNNER_USER=""\n')

    def _write_config(self, extra: dict[str, Json]) -> None:
        etc = self.folder / "etc"
        (etc / "api-keys").write_text(":".join(CREDENTIALS) + "\n")
        fixed = {
            "node.name": self.node,
            "node.cookie": COOKIE,
            "node.data_dir": str(self.data_dir),
            "node.dist_bind_address": LOOPBACK,
            "rpc.listen_address": LOOPBACK,
            "listeners.tcp.default.bind": f"{LOOPBACK}:{self.mqtt_port}",
            "listeners.ws.default.bind": f"{LOOPBACK}:{self.ws_port}",
            "listeners.ssl.default.enable": False,
            "listeners.wss.default.enable": False,
            "dashboard.listeners.http.bind": f"{LOOPBACK}:{self.http_port}",
            "dashboard.default_password": DASHBOARD_PASSWORD,
            "api_key.bootstrap_file": str(etc / "api-keys"),
            "telemetry.enable": False,
        }
        # REST may change what base.hocon sets; emqx.conf would override that at the next start.
        changeable = {
            # Relative, because a node that joins a cluster takes over this setting.
            "plugins.install_dir": self.plugins_dir.name,
            "streams.enable": self._streams,
            "durable_storage.streams_messages.n_shards": 2,
        }
        (etc / "emqx.conf").write_text(_hocon(fixed | extra))
        (etc / "base.hocon").write_text(_hocon(changeable))


def _hocon(settings: dict[str, Json]) -> str:
    return "".join(f"{path} = {json.dumps(value)}\n" for path, value in settings.items())


def cluster_node(
    tarball: Path | None = None, *, streams: bool, replicant_of: Sequence[Emqx] = ()
) -> Emqx:
    """A node under the evaluation licence, which allows a cluster with 25 clients."""
    config: dict[str, Json] = {"license.key": "evaluation"}
    if replicant_of:
        config |= {
            "node.role": "replicant",
            "cluster.discovery_strategy": "static",
            "cluster.static.seeds": [core.node for core in replicant_of],
        }
    return Emqx(tarball, streams=streams, config=config)


@contextmanager
def cluster(size: int, *, replicants: int = 0, streams: bool = True) -> Iterator[list[Emqx]]:
    """Joined nodes that all run the plugin: `size` core nodes, then the replicants."""
    with ExitStack() as stack:
        cores = [cluster_node(streams=streams) for _ in range(size)]
        with ThreadPoolExecutor() as pool:
            first, *others = pool.map(stack.enter_context, cores)
        for node in others:
            node.join(first)
        for _ in range(replicants):
            others.append(stack.enter_context(cluster_node(streams=streams, replicant_of=cores)))
        first.install(package.TARBALL)
        for node in others:
            node.await_plugin(first.plugin)
        yield [first, *others]
