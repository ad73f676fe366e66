"""The package's life in a running EMQX."""

import hashlib
import io
import json
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness.agent import Agent
from harness.emqx import Emqx
from harness.package import PLUGIN, TARBALL, VERSION
from harness.steps import publish
from harness.wait import eventually

pytestmark = pytest.mark.emqx

HIGHER = "99.0.1"
HOOKS = "[emqx_hooks:lookup(P) || P <- maps:keys(emqx_hookpoints:registered_hookpoints())]."


def thread_names(node):
    names = set()
    for thread in psutil.Process(node.pid).threads():
        # A thread can end at any moment.
        with suppress(FileNotFoundError, ProcessLookupError):
            names.add(Path(f"/proc/{node.pid}/task/{thread.id}/comm").read_text().strip())
    return names


@pytest.fixture(scope="module")
def bare_node():
    with Emqx(None, streams=False) as node:
        yield node, thread_names(node)


@pytest.fixture
def node(bare_node):
    """A node without the plugin."""
    node, _ = bare_node
    yield node
    for plugin in node.core.get("/plugins"):
        node.core.delete(f"/plugins/{plugin['name']}-{plugin['rel_vsn']}")


@pytest.fixture
def assert_gone(bare_node):
    node, own_threads = bare_node

    def assert_gone():
        eventually(lambda: thread_names(node) <= own_threads, "the plugin's threads to end")
        assert "emqx_agent" not in node.eval(HOOKS)
        assert node.api.status("/tools") == 404

    return assert_gone


def echo_check(agent):
    """Defines a pipeline, and returns a check that it runs, exactly once."""
    out = agent.publisher()
    pipeline = agent.pipeline(publish(out, "$.event"))

    def check():
        pipeline.run("echo", qos=1)
        assert [message.payload for message in out.drained()] == [b"echo"]

    return check


def higher_version(folder):
    """Our package under a higher version number."""
    tarball = folder / f"emqx_agent-{HIGHER}.tar.gz"
    with tarfile.open(TARBALL) as source, tarfile.open(tarball, "w:gz", compresslevel=1) as copy:
        for member in filter(tarfile.TarInfo.isfile, source):
            content = source.extractfile(member).read()
            if member.name.endswith(("release.json", ".app")):
                content = content.replace(VERSION.encode(), HIGHER.encode())
            renamed = tarfile.TarInfo(member.name.replace(PLUGIN, f"emqx_agent-{HIGHER}"))
            renamed.size = len(content)
            copy.addfile(renamed, io.BytesIO(content))
    return tarball


def test_the_checksum_beside_the_tarball_is_its_sha256():
    checksum = TARBALL.with_name(f"{PLUGIN}.sha256").read_text().strip()

    assert checksum == hashlib.sha256(TARBALL.read_bytes()).hexdigest()


def test_it_installs_through_rest_and_reports_its_health(node, assert_gone):
    node.upload(TARBALL)
    assert_gone()

    node.core.put(f"/plugins/{PLUGIN}/start")
    node.await_plugin(PLUGIN)

    status = node.plugin_status()
    assert (status["status"], status["health_status"]["status"]) == ("running", "ok")
    assert "emqx_agent" in node.eval(HOOKS)
    with Agent(node) as agent:
        echo_check(agent)()


def test_it_installs_and_uninstalls_through_ctl(node, assert_gone):
    def ctl(*actions):
        for action in actions:
            assert json.loads(node.ctl("plugins", action, PLUGIN))["result"] == "ok"

    copied = Path(shutil.copy(TARBALL, node.plugins_dir))
    ctl("install", "enable", "start")
    node.await_plugin(PLUGIN)
    with Agent(node) as agent:
        echo_check(agent)()

    ctl("stop", "disable", "uninstall")
    copied.unlink(missing_ok=True)

    assert_gone()


def test_it_stops_and_starts_again_without_dropping_a_client(node, assert_gone):
    node.install(TARBALL)
    with Agent(node) as agent:
        check = echo_check(agent)
        for _ in range(3):
            node.stop_plugin()
            assert_gone()
            node.start_plugin()
            check()
        assert not agent.client.disconnected.is_set()


def test_a_reinstall_keeps_the_definitions(node, assert_gone):
    node.install(TARBALL)
    with Agent(node) as agent:
        check = echo_check(agent)

        node.uninstall()
        assert_gone()
        node.install(TARBALL)

        check()


def test_a_higher_version_takes_over_and_runs_its_own_library(node, assert_gone, tmp_path):
    node.install(TARBALL)
    with Agent(node) as agent:
        check = echo_check(agent)

        node.uninstall()
        node.install(higher_version(tmp_path))

        check()
    assert [plugin["rel_vsn"] for plugin in node.core.get("/plugins")] == [HIGHER]
    mapped = [mapping.path for mapping in psutil.Process(node.pid).memory_maps()]
    assert any(f"emqx_agent-{HIGHER}/" in path for path in mapped)
    node.uninstall()
    assert_gone()


def test_it_is_back_after_a_broker_restart(node):
    node.install(TARBALL)
    with Agent(node) as agent:
        check = echo_check(agent)

        agent.restart()

        check()


def test_the_plugin_leaves_the_brokers_huge_pages_alone(node):
    def setting(process):
        status = Path(f"/proc/{process}/status").read_text().splitlines()
        return [line for line in status if line.startswith("THP_enabled")]

    node.install(TARBALL)

    assert setting(node.pid) == setting("self")


def test_a_large_message_outlives_the_plugin_that_published_it(node):
    node.install(TARBALL)
    text = "warm " * 100_000
    with Agent(node) as agent:
        inbox = agent.client.subscribe("later/#")
        out = agent.tool("message__publish", topic_prefix="$delayed/5/later/")
        agent.pipeline(publish(out, "$.event")).run(text)

        node.uninstall()

        assert inbox.next().payload == text.encode()
