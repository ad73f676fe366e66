"""Runs every test on each host: the standalone binary and, with `EMQX_HOME`, EMQX.

Choose one with `--host standalone` or `--host emqx`. `EMQX_AGENT_BINARY` and `EMQX_AGENT_TARBALL`
name another build.
"""

import pytest

pytest.register_assert_rewrite("harness")

from harness.agent import Agent  # noqa: E402
from harness.browser import chromium, logged_in  # noqa: E402
from harness.demos import Scripts  # noqa: E402
from harness.emqx import Emqx  # noqa: E402
from harness.model import KINDS  # noqa: E402
from harness.package import EMQX_HOME  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.standalone import Standalone  # noqa: E402

HOSTS = {"standalone": Standalone, "emqx": Emqx}


def pytest_addoption(parser):
    parser.addoption("--host", choices=list(HOSTS), help="run on this host only")


def chosen_hosts(config):
    if host := config.getoption("--host"):
        if host == "emqx" and not EMQX_HOME:
            raise pytest.UsageError("--host emqx needs EMQX_HOME")
        return [host]
    return list(HOSTS) if EMQX_HOME else ["standalone"]


def pytest_generate_tests(metafunc):
    if "host" in metafunc.fixturenames:
        metafunc.parametrize("host", chosen_hosts(metafunc.config), indirect=True, scope="session")


def pytest_collection_modifyitems(config, items):
    def can_run(item):
        if not item.get_closest_marker("emqx"):
            return True
        host = item.callspec.params.get("host") if hasattr(item, "callspec") else None
        return host != "standalone" and "emqx" in chosen_hosts(config)

    items[:] = filter(can_run, items)


def pytest_terminal_summary(terminalreporter):
    if not EMQX_HOME:
        terminalreporter.write_line("EMQX_HOME is not set, so nothing was run inside EMQX.")


@pytest.fixture(scope="session")
def host(request):
    """The class of the broker under test; `with host() as broker` makes one more."""
    return HOSTS[request.param]


@pytest.fixture(scope="session")
def shared_broker(host):
    with host() as broker:
        yield broker


@pytest.fixture
def broker(shared_broker):
    """The broker that tests share. A failing test shows what it logged meanwhile."""
    if not shared_broker.is_running:
        shared_broker.start()
    logged = len(shared_broker.log)
    yield shared_broker
    print(shared_broker.log[logged:], end="")
    assert shared_broker.is_running, "the broker has ended"


@pytest.fixture
def agent(broker):
    with Agent(broker) as agent:
        yield agent


@pytest.fixture
def model(agent):
    """A scripted model behind a provider of type `openai`."""
    return agent.model()


@pytest.fixture(params=KINDS)
def any_model(agent, request):
    """A scripted model behind each type of provider in turn."""
    return agent.model(request.param)


@pytest.fixture
def out(agent):
    """A `message__publish` tool, with what it has published."""
    return agent.publisher()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, broker):
    """A tab with a dashboard login."""
    with logged_in(browser, broker) as page:
        yield page


@pytest.fixture
def scripts(agent, postgres, model):
    """The demos' scripts, with the scripted model. What they set up is removed afterwards."""
    scripts = Scripts(agent.broker, postgres, model)
    yield scripts
    scripts.run("teardown")
