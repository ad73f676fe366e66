"""A script's surroundings: its environment variables, its help and its exit."""

import argparse
import os
import sys
from collections.abc import Callable

PLUGIN_PATH = "/plugin_api/emqx_agent"

DEFAULTS = {
    "EMQX_BASE_URL": f"http://localhost:18083/api/v5{PLUGIN_PATH}",
    "EMQX_CORE_BASE_URL": "http://localhost:18083/api/v5",
    "EMQX_API_CREDS": "key:secret",
    "OPENAI_API_KEY": "",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_MODEL": "",
    "PGHOST": "pgsql",
    "PGPORT": "5432",
    "PGDATABASE": "mqtt",
    "PGUSER": "root",
    "PGPASSWORD": "public",
}


class DemoError(Exception):
    """Its message says what is wrong, and what to do about it."""


def given(name: str) -> str:
    """A variable's value, or nothing. Only a password can have space around it."""
    value = os.environ.get(name, "")
    return value if name == "PGPASSWORD" else value.strip()


def variable(name: str) -> str:
    return given(name) or DEFAULTS[name]


def address(name: str) -> str:
    url = variable(name).rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        raise DemoError(f"{name} must start with http:// or https://, as in {DEFAULTS[name]}")
    return url


def broker_addresses() -> tuple[str, str]:
    """The plugin's API and the broker's own. Either follows from the other."""
    plugin, core = address("EMQX_BASE_URL"), address("EMQX_CORE_BASE_URL")
    if not given("EMQX_BASE_URL"):
        plugin = core + PLUGIN_PATH
    elif not given("EMQX_CORE_BASE_URL"):
        core = plugin.partition("/plugin_api/")[0]
    return plugin, core


def run(description: str, work: Callable[[], None], defaults: dict[str, str]) -> None:
    """`defaults` are the variables that the help lists."""
    variables = "".join(f"\n  {name:20}{value}" for name, value in defaults.items())
    parser = argparse.ArgumentParser(
        description=description,
        epilog=f"environment variables, with their defaults:{variables}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.parse_args()
    try:
        work()
    except DemoError as error:
        sys.exit(f"{parser.prog}: {error}")
