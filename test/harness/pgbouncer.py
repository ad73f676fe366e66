"""PgBouncer in transaction mode, in front of a throwaway PostgreSQL server."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness.names import LOOPBACK, free_port
from harness.postgres import RUN_AS, Postgres
from harness.wait import eventually


@contextmanager
def pgbouncer(postgres: Postgres) -> Iterator[str]:
    """Yields its `host:port`. Transactions take turns on its connections to the server."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "pgbouncer was not found: install it"
    port = free_port()
    (postgres.folder / "users").write_text(f'"{postgres.username}" "{postgres.password}"\n')
    (postgres.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={LOOPBACK} port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\nmin_pool_size = 3\nserver_round_robin = 1\n"
    )

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    command = [program, "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=postgres.folder, user=RUN_AS) as process:
        try:
            eventually(is_listening, "PgBouncer to listen")
            yield f"{LOOPBACK}:{port}"
        finally:
            process.kill()
