"""`$.event`, `$.message`, paths and templates."""

import json
import time
from decimal import Decimal

import pytest

from harness.model import calls, says
from harness.steps import call_tool, llm_loop, publish

EVENT = {"line": 7, "name": "press", "items": [{"id": "a"}, {"id": "b"}], "hot": True}


@pytest.fixture
def resolve(agent, out):
    """What a value in `args` becomes for an event."""

    def resolve(value, event=EVENT, **options):
        agent.pipeline(publish(out, {"value": value})).run(event, **options)
        return out.messages.next().json["value"]

    return resolve


@pytest.mark.parametrize(
    ("value", "resolved"),
    [
        ("$.event", EVENT),
        ("$.event.line", 7),
        ("$.event.items[1]", {"id": "b"}),
        ("$.event.items[0].id", "a"),
        ("$.event.items[2]", None),
        ("$.event.absent.deeper", None),
        ({"a": [{"b": ["$.event.hot", 1.5, None]}]}, {"a": [{"b": [True, 1.5, None]}]}),
        ("line ${event.line} is hot", "line 7 is hot"),
        ("${event.name}/${event.items[1].id}", "press/b"),
        ("$${event.line} stays", "${event.line} stays"),
        ("$$.event.line", "$.event.line"),
        ("costs $5, see $.event", "costs $5, see $.event"),
        ("$", "$"),
    ],
)
def test_paths_and_templates_resolve_at_any_depth(resolve, value, resolved):
    assert resolve(value) == resolved


@pytest.mark.parametrize(
    "text", ["$.message.topic", "${message.topic}", "$${x}", '{"a":"$.event"}']
)
def test_text_from_an_event_is_never_resolved(resolve, text):
    assert resolve(["$.event.text", "<${event.text}>"], {"text": text}) == [text, f"<{text}>"]


def test_text_from_a_model_is_never_resolved(agent, model, out):
    text = "$.event.secret ${event.secret}"
    model.script(calls(out.function, {"topic": "a", "payload": text}), says(text))
    pipeline = agent.pipeline(llm_loop(model, out, input={}), publish(out, "$.answer"))

    pipeline.run({"secret": "1234"})

    assert [message.payload.decode() for message in out.drained()] == [text, text]


def test_a_models_input_is_resolved_like_arguments(agent, model):
    model.script(says("ok"))
    shown = {"ids": ["$.event.items[0].id"], "note": "line ${event.line}"}

    agent.pipeline(llm_loop(model, input=shown)).run(EVENT)

    assert model.prompts.next().turns[0].json == {"ids": ["a"], "note": "line 7"}


def test_arguments_may_be_spelled_as_in_1_0_0(agent, out):
    args = [
        {"name": "topic", "value": "$.event.name"},
        {"name": "payload", "value": json.dumps({"line": "$.event.line", "level": 2})},
    ]

    agent.pipeline(call_tool(out, args)).run(EVENT)

    message = out.messages.next()
    assert (message.topic, message.json) == (f"{out.prefix}press", {"line": 7, "level": 2})


@pytest.mark.parametrize(
    ("payload", "event"),
    [
        (b'[1, "two"]', [1, "two"]),
        (b"21.5", 21.5),
        (b'"quoted"', "quoted"),
        (b"null", None),
        (b'\xef\xbb\xbf{"a": 1}\r\n', {"a": 1}),
        ("température élevée".encode(), "température élevée"),
        (b'{"cut": ', '{"cut": '),
        (b"", ""),
        (b"\xff\x00\xfe", {"base64": "/wD+"}),
    ],
)
def test_the_event_is_json_else_text_else_base64(resolve, payload, event):
    assert resolve("$.event", payload) == event


@pytest.mark.parametrize(
    "number", ["89014103211118510720", "-9223372036854775809", "0.10000000000000000001", "1.10"]
)
def test_numbers_pass_through_exactly(agent, out, number):
    pipeline = agent.pipeline(publish(out, {"n": "$.event.n", "text": "#${event.n}"}))

    pipeline.run(f'{{"n": {number}}}')

    published = json.loads(out.messages.next().payload, parse_float=Decimal)
    assert (str(published["n"]), published["text"]) == (number, f"#{number}")


def test_the_message_describes_how_the_event_arrived(agent, out):
    device = agent.device(username="press-7")
    pipeline = agent.pipeline(publish(out, "$.message"))
    before = time.time() * 1000

    pipeline.run({}, topic=f"$evt/{pipeline.id}/hall/7", qos=1, by=device)

    message = out.messages.next().json
    assert before - 1000 < message.pop("timestamp") < time.time() * 1000 + 1000
    assert message == {
        "topic": f"$evt/{pipeline.id}/hall/7",
        "levels": ["$evt", pipeline.id, "hall", "7"],
        "client_id": device.id,
        "username": "press-7",
        "qos": 1,
    }
