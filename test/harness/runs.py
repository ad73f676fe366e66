"""Looking at runs and approvals through REST."""

from harness.api import Api, Json
from harness.wait import eventually

ENDED = ("completed", "failed", "cancelled")


def ended(api: Api, iid: str) -> Json:
    """The run, once it has ended."""

    def poll() -> Json:
        run = api.get(f"/runs/{iid}", wait_ms=3000)
        return run if run["status"] in ENDED else None

    return eventually(poll, f"run {iid} to end")


def listed(api: Api, count: int, **query: str | int) -> Json:
    """The runs that match, once there are this many."""

    def poll() -> Json:
        page = api.get("/runs", **query)
        return page if len(page["data"]) == count else None

    return eventually(poll, f"{count} runs with {query}")["data"]


def step_of(run: Json, step_id: str) -> Json:
    (step,) = (step for step in run["steps"] if step["id"] == step_id)
    return step


def approvals_for(api: Api, tool: str) -> list[Json]:
    return [request for request in api.get("/approvals")["data"] if request["tool"] == tool]


def approval_for(api: Api, tool: str) -> Json:
    """The one request that waits for this `type@id`, once it does."""
    (request,) = eventually(lambda: approvals_for(api, tool), f"a request to approve {tool}")
    return request
