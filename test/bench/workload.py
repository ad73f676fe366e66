"""What is measured. To add a workload, write its set-up in `workloads` and decorate it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from bench.generator import Route
from bench.scene import EVENT, EVENT_TOPIC, NOTE, RESULT_TOPIC, Scene
from harness.api import Json

SetUp = Callable[[Scene], None]


@dataclass(frozen=True)
class Traffic:
    """What is sent, and how its results are known. See `load/src/drive.rs`."""

    topic: str = EVENT_TOPIC
    payload: str = EVENT
    qos: int = 0
    unanswered: tuple[int, str] | None = None
    result_filter: str = RESULT_TOPIC
    number_after: str = '"n":'
    ignored: str | None = None
    forbidden: str | None = None
    bystander: Sequence[str] = ()


AUDITED = Traffic(bystander=["$cap/#", "$sess/#", "$pipe/#"])


@dataclass(frozen=True)
class Workload:
    title: str
    set_up: SetUp
    #: Texts that every result must hold.
    expected: Sequence[str] = (NOTE,)
    routes: Sequence[Route] = ()
    traffic: Traffic = field(default_factory=Traffic)
    in_flight: int = 64
    #: Ours only; 1.0.0 has no settings.
    settings: Json = field(default_factory=dict)
    streams: bool = False
    #: It is also run on a broker without a plugin.
    has_baseline: bool = False
    #: 1.0.0 can do it too.
    has_reference: bool = True
    #: The count at `GET /status` that must hold every event sent.
    counted_as: str | None = None
    #: One round of exactly this many runs, in place of timed rounds.
    runs: int | None = None
    #: What its ratio compares: CPU for a run, or the memory that a run leaves behind.
    cost: Literal["cpu", "memory"] = "cpu"
    #: It is run only with `--wide`, or by name.
    is_wide: bool = False


WORKLOADS: dict[str, Workload] = {}


def workload(name: str, title: str, **fields: Any) -> Callable[[SetUp], SetUp]:
    def register(set_up: SetUp) -> SetUp:
        WORKLOADS[name] = Workload(title, set_up, **fields)
        return set_up

    return register


wide = partial(workload, is_wide=True)
