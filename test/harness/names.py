"""Ids and ports that nothing else uses."""

import random
import secrets
import socket

LOOPBACK = "127.0.0.1"

_handed_out: set[int] = set()


def unique(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(4)}"


def free_port(*offsets: int) -> int:
    """A free port, which also has a free one at each of these distances above it.

    It lies below the ephemeral range, so no outgoing connection takes it during a restart.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        wanted = {port, *(port + offset for offset in offsets)}
        if _handed_out.isdisjoint(wanted) and all(map(_can_bind, wanted)):
            _handed_out.update(wanted)
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
        return True
