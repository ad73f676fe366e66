"""`voiceTalk`, through scripted speech endpoints."""

import io
import math
import wave
from array import array
from email import message_from_bytes

import pytest

from harness.devices import Talker, host_agent
from harness.endpoint import Response
from harness.model import says
from harness.wait import Gate

UTTERANCE = bytes(range(256)) * 50


def tone(hertz, rate, seconds):
    angles = (math.tau * hertz * n / rate for n in range(int(rate * seconds)))
    return array("h", (int(10_000 * math.sin(angle)) for angle in angles)).tobytes()


def form_of(request):
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body).get_payload()
    return {
        it.get_param("name", header="content-disposition"): it.get_payload(decode=True)
        for it in parts
    }


def heard(text):
    return Response.json({"text": text})


@pytest.fixture
def service(agent):
    return agent.endpoint()


@pytest.fixture
def talker_with(agent, model, service):
    provider = agent.broker.add_provider("openai", f"{service.url}/v1", "speech-key")
    speech = {"transcription_model": "ears", "speech_model": "mouth", "voice": "nova"}
    speech["provider_name"] = provider
    return lambda **more: Talker(agent.device(), host_agent(agent, model, speech=speech, **more))


def test_the_first_sentence_is_spoken_while_the_model_still_writes(talker_with, model, service):
    talker, held, sound = talker_with(), Gate(), tone(440, 24_000, 1.5)
    service.script(heard(" Is it on? "))
    service.always(Response(body=[sound[:1001], sound[1001:]]))
    model.script(says("It is on.", held, " Anything else"))

    talker.speak(UTTERANCE)
    talker.inbox.until(lambda it: it["method"] == "voiceTalk")
    held.open()
    assert talker.answer().error is None

    transcription, *spoken = service.requests.all
    assert transcription.path == "/v1/audio/transcriptions"
    assert transcription.headers["authorization"] == "Bearer speech-key"
    form = form_of(transcription)
    with wave.open(io.BytesIO(form["file"])) as wav:
        assert (form["model"], wav.getframerate()) == (b"ears", 16_000)
        assert wav.readframes(len(UTTERANCE)) == UTTERANCE
    assert model.prompts.next().text == "Is it on?"
    asked = {"model": "mouth", "voice": "nova", "response_format": "pcm"}
    assert [it.json for it in spoken] == [
        asked | {"input": s} for s in ("It is on.", "Anything else")
    ]
    clips = [it["params"] for it in talker.inbox.all if it["method"] == "voiceTalk"]
    assert [(it["sampleRate"], it["duration"]) for it in clips] == [
        (16_000, 1000),
        (16_000, 500),
    ] * 2


@pytest.mark.parametrize(("hertz", "peak"), [(400, 10_000), (7000, 0)])
def test_resampling_keeps_what_the_rate_can_carry(talker_with, model, service, hertz, peak):
    talker = talker_with()
    service.script(heard("Hum"), Response(body=tone(hertz, 24_000, 0.5)))
    model.script(says("Hmm."))

    talker.speak(UTTERANCE, 8000)
    samples = array("h", talker.answer().audio)
    assert len(samples) == 4000
    assert max(samples[200:-200]) == pytest.approx(peak, abs=200)


def test_silence_ends_the_turn_without_the_model(talker_with, model, service):
    talker = talker_with()
    service.script(heard(" [BLANK_AUDIO]\n"))
    talker.speak(UTTERANCE)
    assert [it["params"] for it in talker.answer().messages] == [{"taskId": "v1"}]
    assert not model.prompts.all


@pytest.mark.parametrize(
    "refusal",
    [
        Response(401, b"bad key speech-key"),
        Response.json({"error": {"code": 401, "message": "bad key speech-key"}}),
    ],
    ids=["by its status", "in its body"],
)
def test_the_text_comes_whole_when_speaking_fails(talker_with, model, service, refusal):
    talker = talker_with()
    service.script(heard("Hello"), refusal)
    model.script(says("One. ", "Two."))

    talker.speak(UTTERANCE)
    answer = talker.answer()
    assert (answer.text, answer.error["code"]) == ("One. Two.", -32002)
    assert "speech-key" not in answer.error["message"]


def test_faulty_or_unpaid_audio_reaches_no_provider(agent, talker_with, model, service):
    talker = talker_with(budget={"tokens": 0})
    faults = {"audioEncoding": "opus", "sampleRate": 96_000, "audioBase64": "AAAA"}
    for field, value in faults.items():
        talker.speak(UTTERANCE, **{field: value})
        assert talker.answer().error["message"].startswith(field)

    talker.speak(UTTERANCE)
    assert talker.answer().error["data"]["code"] == "budget_exceeded"
    deaf = Talker(agent.device(), host_agent(agent, model))
    deaf.speak(UTTERANCE)
    assert deaf.answer().error["code"] == -32001
    assert not service.requests.all
