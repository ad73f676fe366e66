"""A throwaway PostgreSQL server."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import trustme

from harness.api import Json
from harness.names import LOOPBACK, free_port

# PostgreSQL refuses to run as root.
RUN_AS = "nobody" if os.geteuid() == 0 else None


def _program(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    versions = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*versions, os.environ["PATH"]]))
    assert found, f"{name} was not found: install PostgreSQL"
    return found


class Postgres:
    """Asks for a password, and offers TLS with a certificate that `ca_file` signed."""

    def __init__(self) -> None:
        self.port = free_port()
        self.database, self.username, self.password = "postgres", "agent", secrets.token_hex(8)
        self.folder = Path(tempfile.mkdtemp(prefix="emqx-agent-"))
        self.ca_file = self.folder / "ca.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert(LOOPBACK, "localhost").private_key_and_cert_chain_pem
        certificate.write_to_path(self.folder / "server.pem")
        (self.folder / "server.pem").chmod(0o600)
        (self.folder / "password").write_text(self.password)
        if RUN_AS:
            for path in (self.folder, *self.folder.iterdir()):
                shutil.chown(path, RUN_AS)
        self._run(
            *("initdb", "--pgdata=data", f"--username={self.username}", "--pwfile=password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"),
        )
        with (self.folder / "data/postgresql.conf").open("a") as config:
            config.write(
                f"listen_addresses = '{LOOPBACK}'\nport = {self.port}\n"
                "unix_socket_directories = ''\nfsync = off\ntimezone = 'UTC'\n"
                "ssl = on\nssl_cert_file = '../server.pem'\nssl_key_file = '../server.pem'\n"
            )

    def connection(self, connection_id: str, **config: Json) -> Json:
        """The body of `POST /connections` for this server."""
        server = {
            "server": f"{LOOPBACK}:{self.port}",
            "database": self.database,
            "username": self.username,
            "password": self.password,
        }
        return {
            "id": connection_id,
            "type": "postgresql",
            "enable": True,
            "config": server | config,
        }

    def sql(self, statement: str) -> list[list[str]]:
        """Runs SQL, and returns its rows as text."""
        url = f"postgresql://{self.username}:{self.password}@{LOOPBACK}:{self.port}/{self.database}"
        output = self._run("psql", "-XqAt", "-F", "\t", "-c", statement, url)
        return [line.split("\t") for line in output.splitlines()]

    def start(self) -> None:
        self._run("pg_ctl", "start", "--pgdata=data", "--log=server.log", "--wait")

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def _run(self, program: str, *arguments: str) -> str:
        done = subprocess.run(
            [_program(program), *arguments],
            cwd=self.folder,
            user=RUN_AS,
            env=os.environ | {"HOME": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{program}: {done.stdout}{done.stderr}"
        return done.stdout

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)
