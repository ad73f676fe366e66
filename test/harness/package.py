"""Where the things under test are."""

import os
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
PLUGIN = f"emqx_agent-{VERSION}"


def _named(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().resolve() if value else None


EMQX_HOME = _named("EMQX_HOME")
REFERENCE_TARBALL = _named("REFERENCE_TARBALL")
TARBALL = _named("EMQX_AGENT_TARBALL") or ROOT / "_build/plugins" / f"{PLUGIN}.tar.gz"


def binary(profile: str = "debug") -> Path:
    return _named("EMQX_AGENT_BINARY") or ROOT / "target" / profile / "emqx-agent"


def plugin_name(tarball: Path) -> str:
    """The name and version by which EMQX knows the package."""
    return tarball.name.removesuffix(".tar.gz")
