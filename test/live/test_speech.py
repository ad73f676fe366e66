"""Real speech: espeak-ng asks, whisper.cpp listens, and espeak-ng speaks the scripted answer."""

import io
import subprocess
import wave

import pytest

from harness import whisper
from harness.agent import Agent
from harness.devices import Answer, Talker, host_agent
from harness.endpoint import Response
from harness.model import says
from harness.standalone import Standalone

PATIENCE = 300


def espeak(text):
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
    return subprocess.run(command, check=True, capture_output=True).stdout


def exchange(talker, pcm, rate):
    talker.speak(pcm, rate)
    answer = Answer(talker.inbox.until(lambda it: it["method"] == "textTalkFinished", PATIENCE))
    assert answer.error is None
    return answer


@pytest.mark.skipif(not whisper.SERVER.exists(), reason="script/setup.sh speech needs micromamba")
def test_a_spoken_question_is_understood_and_so_is_the_answer():
    with whisper.server() as url, Standalone() as broker, Agent(broker) as agent:
        model, mouth = agent.model(), agent.endpoint()
        model.always(says("Good morning, my friend."))
        mouth.always(lambda request: Response(body=espeak(request.json["input"])))
        speech = {
            "provider_name": broker.add_provider("openai", url, "none"),
            "transcription_model": "whisper-tiny",
            "speech_provider_name": broker.add_provider("openai", mouth.url, "none"),
            "speech_model": "espeak-ng",
        }
        talker = Talker(agent.device(), host_agent(agent, model, speech=speech))

        with wave.open(io.BytesIO(espeak("Please turn on the light."))) as question:
            rate = question.getframerate()
            answer = exchange(talker, question.readframes(10 * rate), rate)
        exchange(talker, answer.audio, rate)

    asked, repeated = (prompt.turns[-1].text.lower() for prompt in model.prompts.all)
    assert "light" in asked
    assert "morning" in repeated
