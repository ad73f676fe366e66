"""Images: the examples in EMQX's manual, `image__fetch`, and what a model is shown."""

import base64

import pytest

from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique
from harness.steps import llm_loop

PNG = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
PNG_BASE64 = base64.b64encode(PNG).decode()


@pytest.fixture(params=["http", "message__request"])
def respond(agent, request):
    """Gives the response of a tool with these fields that gets this answer."""

    def over_http(answer, **fields):
        endpoint = agent.endpoint()
        endpoint.always(answer)
        return agent.tool("http", method="get", url=endpoint.url, **fields).call({})

    def over_mqtt(answer, **fields):
        topic, device = unique("camera"), agent.device()
        tool = agent.tool("message__request", topic_prefix=topic, **fields)
        requests = device.subscribe(topic)
        responses = agent.client.subscribe_json(f"{tool.topic}/response/1")
        agent.client.publish(f"{tool.topic}/request/1", {"args": {"topic": ""}})
        reply_to = requests.next().properties["ResponseTopic"]
        device.publish(reply_to, answer.body, ContentType=answer.headers["content-type"])
        return responses.next()

    return over_http if request.param == "http" else over_mqtt


def attachment(place, mime_type, data):
    return {"id": place, "type": "image", "mime_type": mime_type, "data": data}


def test_the_manuals_autodiscovery_example(respond):
    answer = {
        "inspection_status": "accepted",
        "image_url": "data:image/png;base64,iVBORw0KGgoAAA...",
        "comment": "front camera frame",
    }

    response = respond(Response.json(answer), autodiscover_images=True)

    assert response["result"] == answer | {"image_url": "Image .image_url"}
    assert response["attachments"] == [attachment(".image_url", "image/png", "iVBORw0KGgoAAA...")]


def test_the_manuals_explicit_path_example(respond):
    inspection = {
        "photo": "data:image/jpeg;base64,/9j/4AAQSk...",
        "thumbnail": "data:image/jpeg;base64,/9j/2wBD...",
    }
    fields = {"autodiscover_images": False, "images": [".inspection.photo"]}

    response = respond(Response.json({"inspection": inspection}), **fields)

    assert response["result"] == {"inspection": inspection | {"photo": "Image .inspection.photo"}}
    assert response["attachments"] == [
        attachment(".inspection.photo", "image/jpeg", "/9j/4AAQSk...")
    ]


@pytest.mark.parametrize("fields", [{}, {"payload_type": "binary", "images": [".", ".missing"]}])
def test_the_manuals_binary_example(respond, fields):
    response = respond(Response(200, PNG, {"content-type": "image/png"}), **fields)

    assert response["result"] == "Image ."
    assert response["attachments"] == [attachment(".", "image/png", PNG_BASE64)]


def test_a_model_gets_images_as_images_and_never_as_text(agent, any_model):
    endpoint = agent.endpoint()
    endpoint.always(Response(200, PNG, {"content-type": "image/png"}))
    camera = agent.tool("http", method="get", url=endpoint.url)
    samples = agent.tool("image__fetch", url=f"{endpoint.url}/samples/")
    sample = f"{endpoint.url}/samples/good.png"
    any_model.script(
        calls(camera.function, {}), calls(samples.function, {"url": sample}), says("alike")
    )

    agent.pipeline(llm_loop(any_model, camera, samples)).run(
        {"photo": "data:image/gif;base64,R0lG"}
    )

    prompt = any_model.prompts.take(3)[-1]
    shown = [image for turn in prompt.turns for image in turn.images]
    assert shown == ["data:image/gif;base64,R0lG", f"data:image/png;base64,{PNG_BASE64}", sample]
    assert "R0lG" not in prompt.text
    assert PNG_BASE64 not in prompt.text
    assert [request.path for request in endpoint.requests.all] == ["/"]


def test_image_fetch_attaches_a_url_under_its_prefix(agent):
    tool = agent.tool("image__fetch", url="https://photos.example.com/curd/")
    url = "https://photos.example.com/curd/well-set.jpg"

    response = tool.call({"url": url})

    assert response["result"] == {"url": url, "image": "Image .url"}
    assert response["attachments"] == [{"id": ".url", "type": "image", "url": url}]
    for given, reason in [
        ("https://photos.example.org/curd/a.jpg", "url_outside_configured_origin"),
        ("https://photos.example.com/curd/%2e%2e/a.jpg", "url_outside_configured_prefix"),
        ("https://photos.example.com/curdled/a.jpg", "url_outside_configured_prefix"),
        ("a.jpg", "invalid_image_url"),
    ]:
        assert reason in tool.call({"url": given})["reason"]


def test_a_sessions_tool_result_may_attach_a_url(agent, model):
    session, url = agent.session(model), "https://photos.example.com/a.jpg"
    model.script(calls("look", {}), says("a vat"))
    session.request("What is it?", tools=[{"name": "look", "parameters": {"type": "object"}}])
    response = {"status": "ok", "result": "Image .url"}
    response["attachments"] = [{"id": ".url", "type": "image", "url": url}]

    call_id = session.expect("tool_request")["call_id"]
    session.send({"type": "tool_result", "call_id": call_id, "response": response})

    session.expect("final")
    assert model.prompts.take(2)[-1].turns[-1].images == [url]
