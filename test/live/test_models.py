"""The model loop against real servers: llama.cpp through each of its three APIs, and OpenAI when
`OPENAI_API_KEY` is set. These check the protocol, not the model's wit."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import smollm

from harness.agent import Agent
from harness.api import Api
from harness.model import KINDS
from harness.names import LOOPBACK, free_port
from harness.package import ROOT
from harness.standalone import Standalone
from harness.steps import closed_object, llm_loop
from harness.wait import eventually

TOOLS = ROOT / ".tools"
PATIENCE = 300


@pytest.fixture(scope="module")
def llama_url():
    weights, port = TOOLS / "smollm2.gguf", free_port()
    if not weights.exists():
        smollm.write(weights.with_suffix(".part"))
        weights.with_suffix(".part").rename(weights)
    command = [TOOLS / "llama/bin/llama-server", "--model", weights, "--jinja", "--threads", "1"]
    options = ["--host", LOOPBACK, "--port", str(port), "--ctx-size", "2048", "--parallel", "1"]
    template = ["--chat-template-file", Path(__file__).with_name("tools.jinja")]
    with subprocess.Popen(command + options + template) as server:
        api = Api(f"http://{LOOPBACK}:{port}", None)
        try:
            eventually(lambda: api.status("/health") == 200, "llama.cpp to load", PATIENCE)
            yield f"{api.url}/v1"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def agent():
    with Standalone() as broker, Agent(broker) as agent:
        yield agent


@pytest.fixture(params=[*KINDS, "hosted"])
def model(agent, request):
    if request.param != "hosted":
        provider = request.param, request.getfixturevalue("llama_url"), "unused"
    elif key := os.environ.get("OPENAI_API_KEY"):
        provider = "openai", os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1"), key
    else:
        pytest.skip("OPENAI_API_KEY is not set")
    name = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
    choice = {"provider_name": agent.broker.add_provider(*provider), "model": name}
    return SimpleNamespace(choice=choice)


def test_an_answer_is_streamed_and_counted(agent, model):
    session = agent.session(model)

    session.request("What is the capital of France?", temperature=0)

    *chunks, final = session.frames.until(lambda frame: frame["type"] != "intermediate", PATIENCE)
    assert final["type"] == "final", final
    assert "".join(frame["chunk"] for frame in chunks) == final["text"] != ""
    assert final["usage"]["tokens_in"] > 0 < final["usage"]["tokens_out"]


def test_a_forced_call_gives_a_result_within_its_schema(agent, model):
    step = llm_loop(
        model,
        instructions="Say whether the reading is above 90.",
        set_result_schema=closed_object(hot="boolean"),
        tool_choice="required",
        temperature=0,
        max_tokens=100,
        timeout_ms=1000 * (PATIENCE - 10),
    )
    pipeline = agent.pipeline(step)

    pipeline.trigger({"celsius": 95})

    outcome = pipeline.outcome(PATIENCE)
    assert outcome["type"] == "pipeline_completed", outcome
    assert outcome["context"]["answer"] in ({"hot": True}, {"hot": False})


def test_an_output_limit_is_a_failure(agent, model):
    pipeline = agent.pipeline(llm_loop(model, input="Write a long story.", max_tokens=16))

    pipeline.trigger({})

    assert pipeline.outcome(PATIENCE).get("code") == "output_limit"
