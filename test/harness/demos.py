"""The demo scripts, aimed at throwaway servers.

As a program it serves Common Test: it starts a broker and PostgreSQL, prints their variables as one
line of JSON, and stops them at the next line of its input.
"""

import json
import os
import subprocess
import sys

from harness.broker import BOOT_PATIENCE, CREDENTIALS, Broker
from harness.emqx import Emqx
from harness.model import Model
from harness.names import LOOPBACK
from harness.package import EMQX_HOME, ROOT
from harness.postgres import Postgres
from harness.standalone import Standalone


def variables(broker: Broker, postgres: Postgres) -> dict[str, str]:
    return {
        "EMQX_BASE_URL": broker.api.url,
        "EMQX_CORE_BASE_URL": broker.url,
        "EMQX_API_CREDS": ":".join(CREDENTIALS),
        "PGHOST": LOOPBACK,
        "PGPORT": str(postgres.port),
        "PGDATABASE": postgres.database,
        "PGUSER": postgres.username,
        "PGPASSWORD": postgres.password,
    }


class Scripts:
    """`name` is what follows `demo_`. Keyword arguments replace environment variables."""

    def __init__(self, broker: Broker, postgres: Postgres, model: Model) -> None:
        self._variables = variables(broker, postgres) | {
            "OPENAI_API_KEY": model.key,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_MODEL": "",
        }

    def run(self, name: str, *arguments: str, **changes: str) -> str:
        """Returns what it printed."""
        done = self._run(name, arguments, changes)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def fail(self, name: str, **changes: str) -> str:
        """Returns its complaint."""
        done = self._run(name, (), changes)
        assert done.returncode == 1, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def _run(
        self, name: str, arguments: tuple[str, ...], changes: dict[str, str]
    ) -> subprocess.CompletedProcess[str]:
        # -S leaves out the installed packages, which a user does not have.
        return subprocess.run(
            [sys.executable, "-S", str(ROOT / f"script/demo_{name}.py"), *arguments],
            env=os.environ | self._variables | changes,
            capture_output=True,
            text=True,
            timeout=BOOT_PATIENCE,
        )


if __name__ == "__main__":
    with Emqx() if EMQX_HOME else Standalone() as broker, Postgres() as postgres:
        print(json.dumps(variables(broker, postgres) | {"MQTT_PORT": str(broker.mqtt_port)}))
        sys.stdout.flush()
        sys.stdin.readline()
