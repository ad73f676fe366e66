"""Removes what the demos made, except what someone else has come to use."""

from __future__ import annotations

from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote

from demos import database
from demos.apple_box import APPLE_BOX
from demos.broker import Api, Broker, Json, RefusedError
from demos.builder import BUILDER
from demos.command import DemoError
from demos.demo import Demo

DEMOS = (APPLE_BOX, BUILDER)


def tear_down() -> None:
    broker = Broker()
    for demo in DEMOS:
        remove_demo(broker, demo)
    if connection := database.own_connection(broker.plugin):
        remove_table(broker.plugin, connection["id"])
        remove(broker.plugin, f"/connections/{connection['id']}", f"connection {connection['id']}")
    print("The demos are removed.")


def remove_demo(broker: Broker, demo: Demo) -> None:
    plugin, path = broker.plugin, f"/pipelines/{demo.pipeline_id}"
    if pipeline := plugin.find(path):
        plugin.request("PUT", path, pipeline | {"active": False})
    for provider in demo.own_providers(broker):
        users = provider_users(plugin, provider)
        remove(broker.core, f"/ai/providers/{provider}", f"provider {provider}", users)
    remove(plugin, path, f"pipeline {demo.pipeline_id}")
    for tool in demo.tools(""):
        remove(plugin, f"/tools/{tool['type']}/{tool['id']}", f"tool {tool['id']}")
    for sid in list(conversations(plugin, demo.pipeline_id)):
        remove(plugin, f"/sessions/{quote(sid, safe='')}", f"conversation {sid}")


def remove(api: Api, path: str, name: str, users: list[str] | None = None) -> None:
    """The broker itself refuses to delete a tool or a connection that is in use."""
    if api.find(path) is None:
        return
    if users:
        print(f"Kept the {name}: it is used by {', '.join(users)}")
        return
    try:
        api.request("DELETE", path)
        print(f"Removed the {name}")
    except RefusedError as error:
        if error.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT):
            raise
        print(f"Kept the {name}: {error.reason}")


def provider_users(plugin: Api, provider: str) -> list[str]:
    """The pipelines and agents, other than the demos', that name it at any depth."""

    def names_it(value: Json) -> bool:
        if isinstance(value, dict):
            return value.get("provider_name") == provider or names_it(list(value.values()))
        return isinstance(value, list) and any(map(names_it, value))

    everything = plugin.request("GET", "/export")
    pipelines = {it["pipeline_id"] for it in everything["pipelines"] if names_it(it)}
    agents = [it["id"] for it in everything["agents"] if names_it(it)]
    return sorted(pipelines - {demo.pipeline_id for demo in DEMOS}) + agents


def conversations(plugin: Api, pipeline_id: str) -> Iterator[str]:
    """Sessions are listed by sid, and those of a pipeline start with its id."""
    prefix = cursor = f"pipe-{pipeline_id}-"
    while cursor and cursor.startswith(prefix):
        page = plugin.request("GET", f"/sessions?cursor={quote(cursor, safe='')}")
        yield from (it["sid"] for it in page["data"] if it["pipeline_id"] == pipeline_id)
        cursor = page["cursor"]


def remove_table(plugin: Api, connection: str) -> None:
    table = database.TABLE
    tools = plugin.request("GET", "/tools")
    if users := [tool["id"] for tool in tools if table in tool.get("query", "").lower()]:
        print(f"Kept the table {table}: it is used by {', '.join(users)}")
        return
    try:
        comment = database.table_comment(plugin, connection)
        if comment == database.MARK:
            database.sql(plugin, connection, f"drop table {table}")
            print(f"Removed the table {table}")
        elif comment is not None:
            print(f"Kept the table {table}: the demos did not make it")
    except DemoError as error:
        raise DemoError(
            f"the table {table} cannot be dropped: {error}\nAll else is removed, but for the "
            f"connection {connection}. Run this again once PostgreSQL answers on it."
        ) from None
