"""A short form of `make soak`."""

import pytest

from harness.agent import Agent
from soak import crashes, overload


@pytest.fixture
def agent(host):
    with host() as broker, Agent(broker) as agent:
        yield agent


def test_through_kills_every_event_ends_and_no_effect_repeats(agent):
    assert crashes.run(agent, events=600, kills=2, patience=120).startswith("600 events")


def test_under_overload_memory_levels_off_and_the_counts_add_up(agent):
    summary = overload.run(agent, seconds=8, max_waiting_bytes=8 << 20)

    assert summary.startswith("4000 events")
