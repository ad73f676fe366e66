"""The connection and the table that the demos share. SQL goes through the broker, so the scripts
need no driver, and `PGHOST` is the server's name as the broker knows it."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from demos.broker import Api, Json
from demos.command import DemoError, variable

TABLE = "apple_box_inspections"
#: The connection's description and the table's comment, which tell them from a user's own.
MARK = "Made by the MQTT Agent demos; script/demo_teardown.py removes it."
#: The second is for a broker where the first belongs to someone else.
CONNECTIONS = ("pg-main", "pg-demos")

COLUMNS = {
    "id": "serial primary key",
    "conveyor_id": "text not null",
    "box_id": "text not null",
    "status": "text not null",
    "reason": "text",
    "inspected_at": "timestamptz default now()",
}


def config_from_environment() -> Json:
    host, port = variable("PGHOST"), variable("PGPORT")
    if not port.isdecimal():
        raise DemoError(f"PGPORT must be a port number, not {port!r}")
    if host.startswith("/"):
        raise DemoError("PGHOST must be a host that the broker can reach, not a socket's folder")
    return {
        "server": f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}",
        "database": variable("PGDATABASE"),
        "username": variable("PGUSER"),
        "password": variable("PGPASSWORD"),
        "pool_size": 1,
        "connect_timeout": 5000,
        "disable_prepared_statements": True,
        "ssl": {"enable": False},
    }


def connection(connection_id: str, config: Json) -> Json:
    return {
        "type": "postgresql",
        "id": connection_id,
        "desc": MARK,
        "enable": True,
        "config": config,
    }


def own_connection(plugin: Api) -> Json:
    """The demos' connection, if they have one."""
    found = (plugin.find(f"/connections/{name}") for name in CONNECTIONS)
    return next((it for it in found if it and it.get("desc") == MARK), None)


def choose_connection(plugin: Api) -> str:
    if own := own_connection(plugin):
        return str(own["id"])
    for name in CONNECTIONS:
        if plugin.find(f"/connections/{name}") is None:
            return name
    raise DemoError(f"the connections {' and '.join(CONNECTIONS)} are both taken. Rename one.")


def create_table(plugin: Api, config: Json) -> None:
    """Uses a connection of its own, so that wrong settings leave a working demo as it is."""
    name = scratch_id()
    try:
        with temporary(plugin, "/connections", name, connection(name, config)):
            if table_comment(plugin, name) is None:
                columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items())
                sql(plugin, name, f"create table {TABLE} ({columns})")
                sql(plugin, name, f"comment on table {TABLE} is '{MARK}'")
            sql(plugin, name, f"select {', '.join(COLUMNS)} from {TABLE} limit 0")
    except DemoError as error:
        raise DemoError(
            f"the broker cannot set up the table {TABLE} in PostgreSQL at {config['server']}: "
            f"{error}\nCheck PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD."
        ) from None


def table_comment(plugin: Api, connection_id: str) -> str | None:
    """`None` if there is no such table."""
    query = (
        "select coalesce(obj_description(oid, 'pg_class'), '') as comment "
        f"from pg_class where oid = to_regclass('{TABLE}')"
    )
    return next((row["comment"] for row in sql(plugin, connection_id, query)), None)


def sql(plugin: Api, connection_id: str, statement: str) -> Json:
    """The rows of one statement."""
    name, kind = scratch_id(), "postgresql__query"
    tool = {"type": kind, "id": name, "desc": MARK, "resource": connection_id, "query": statement}
    with temporary(plugin, "/tools", f"{kind}/{name}", tool) as path:
        outcome = plugin.request("POST", f"{path}/invoke", {"args": {}})
        while outcome["status"] == "running":
            outcome = plugin.request("GET", f"/invocations/{outcome['id']}")
    if outcome["status"] != "ok":
        raise DemoError(outcome["reason"])
    return outcome["result"]["rows"]


def scratch_id() -> str:
    return f"demo-script-{secrets.token_hex(4)}"


@contextmanager
def temporary(plugin: Api, folder: str, key: str, definition: Json) -> Iterator[str]:
    plugin.request("POST", folder, definition)
    try:
        yield f"{folder}/{key}"
    finally:
        plugin.request("DELETE", f"{folder}/{key}")
