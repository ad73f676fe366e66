"""What is sent to each type of provider, and what is understood of its answers."""

import time

import pytest

from harness.endpoint import Response
from harness.model import Usage, calls, failure, says
from harness.model.chat import DONE, chunk
from harness.model.server import raw_stream
from harness.steps import llm_loop
from harness.wait import Gate

CALL = {"topic": "a", "payload": 1}


def test_a_request_has_its_providers_path_and_credentials(agent, any_model):
    any_model.script(says("ok"))

    agent.pipeline(llm_loop(any_model)).run({})

    bearer = {"authorization": f"Bearer {any_model.key}"}
    path, headers = {
        "openai": ("/v1/chat/completions", bearer),
        "openai_response": ("/v1/responses", bearer),
        "anthropic": ("/v1/messages", {"x-api-key": any_model.key}),
    }[any_model.kind]
    request = any_model.prompts.next().http
    assert (request.method, request.path) == ("POST", path)
    assert request.headers.items() >= headers.items()
    assert ("anthropic-version" in request.headers) == (any_model.kind == "anthropic")
    assert (request.json["model"], request.json["stream"]) == (any_model.name, True)


def test_nothing_is_sent_that_was_not_set(agent, any_model):
    any_model.script(says("ok"))

    agent.pipeline(llm_loop(any_model)).run({})

    body = any_model.prompts.next().body
    unset = {"temperature", "tools", "tool_choice", "reasoning_effort", "reasoning", "thinking"}
    assert unset.isdisjoint(body)
    assert None not in body.values()


def test_a_steps_options_are_sent_in_the_providers_own_terms(agent, any_model, out):
    any_model.script(calls(out.function, CALL), says("ok"))
    options = {
        "max_tokens": 777,
        "temperature": 0.25,
        "tool_choice": "required",
        "reasoning_effort": "low",
        "extra": {"top_p": 0.5},
    }

    agent.pipeline(llm_loop(any_model, out, **options)).run({})

    first, second = (prompt.body for prompt in any_model.prompts.all)
    expected = {
        "openai": {"tool_choice": "required", "reasoning_effort": "low"},
        "openai_response": {"tool_choice": "required", "reasoning": {"effort": "low"}},
        "anthropic": {"tool_choice": {"type": "any"}, "output_config": {"effort": "low"}},
    }[any_model.kind]
    assert first.items() >= (expected | {"temperature": 0.25, "top_p": 0.5}).items()
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    assert [first[name] for name in limits if name in first] == [777]
    assert second.get("tool_choice") != first["tool_choice"], "the model could never finish"


def test_request_prefixes_stay_stable_for_prompt_caches(agent, any_model):
    tools = [agent.publisher() for _ in range(4)]
    any_model.script(calls(tools[0].function, CALL), says("ok"), says("ok"))
    pipeline = agent.pipeline(llm_loop(any_model, *tools))

    pipeline.run({"n": 1})
    pipeline.run({"n": 2})

    first, continued, _ = prompts = any_model.prompts.all
    assert len({(prompt.instructions, str(prompt.body["tools"])) for prompt in prompts}) == 1
    assert continued.turns[:1] == first.turns


def test_reasoning_is_sent_back_with_the_calls_that_followed_it(agent, any_model, out):
    any_model.script(calls(out.function, CALL, reasoning="Pondering"), says("ok"))

    agent.pipeline(llm_loop(any_model, out)).run({})

    echoed = any_model.prompts.all[1].http.body
    assert b"Pondering" in echoed
    assert (b"sealed" in echoed) == (any_model.kind != "openai")


def test_cached_tokens_count_as_input_on_every_provider(agent, any_model):
    any_model.script(says("ok", usage=Usage(input=100, output=7, cached=60)))

    usage = agent.session(any_model).ask("hello")["usage"]

    assert (usage["tokens_in"], usage["tokens_out"]) == (100, 7)


def test_a_changed_provider_applies_to_the_next_call_of_a_run(agent, model, out):
    moved = agent.model("anthropic")
    changed = Gate()
    model.script(calls(out.function, CALL, chunks=[changed]))
    moved.script(says("from the new address"))
    pipeline = agent.pipeline(llm_loop(model, out))
    pipeline.trigger({})
    model.prompts.next()

    provider = {"type": "anthropic", "base_url": moved.url, "api_key": "rotated"}
    agent.broker.core.put(f"/ai/providers/{model.provider}", provider)
    changed.open()

    assert pipeline.completed()["answer"] == "from the new address"
    assert moved.prompts.next().http.headers["x-api-key"] == "rotated"


def test_a_key_that_a_provider_echoes_reaches_no_event_or_log(agent, model):
    model.always(failure(401, f"Incorrect API key provided: {model.key}"))

    failed = agent.pipeline(llm_loop(model)).fail({})

    assert "Incorrect API key" in failed["reason"]
    assert model.key not in f"{failed} {agent.broker.log}"


def test_a_model_may_think_for_longer_than_emqxs_receive_time_out(agent, model):
    def think(_):
        time.sleep(6)
        return says("worth the wait")

    model.script(think)

    assert agent.pipeline(llm_loop(model)).run({})["answer"] == "worth the wait"


ANSWER = chunk({"content": "Größe"}) + chunk({}, "stop")
COMPLETION = {"choices": [{"message": {"content": "Größe"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(raw_stream(b": keep-alive\n\n", ANSWER, DONE), id="comments"),
        pytest.param(raw_stream((ANSWER + DONE).replace(b"\n", b"\r\n")), id="crlf"),
        pytest.param(raw_stream(*(bytes([byte]) for byte in ANSWER + DONE)), id="byte-by-byte"),
        pytest.param(raw_stream(ANSWER), id="no-done"),
        pytest.param(raw_stream(chunk({"content": "Größe"}), DONE), id="no-finish-reason"),
        pytest.param(raw_stream(chunk({"content": "<think>hm</think>"}), ANSWER), id="think-tag"),
        pytest.param(Response.json(COMPLETION), id="not-streamed"),
    ],
)
def test_servers_that_deviate_are_understood(agent, model, response):
    model.script(response)

    assert agent.pipeline(llm_loop(model)).run({})["answer"] == "Größe"
