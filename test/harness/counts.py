"""A pipeline's counts at `GET /status`."""

from harness.api import Api, Json
from harness.wait import eventually

PARTS = ("started", "waiting", "refused", "filtered", "merged", "dropped")


def await_counts(api: Api, pipeline_id: str, **expected: int) -> Json:
    """Waits until these counts are reached, and checks at each look that all of them add up."""
    counts: Json = {}

    def are_reached() -> bool:
        counts.update(api.get("/status")["pipelines"].get(pipeline_id, {}))
        assert counts.get("received", 0) == sum(counts.get(part, 0) for part in PARTS), counts
        return bool(expected.items() <= counts.items())

    try:
        eventually(are_reached, f"the counts {expected}")
    except TimeoutError as error:
        error.add_note(f"They are {counts}")
        raise
    return counts
