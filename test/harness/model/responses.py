"""The Responses API, for providers of type `openai_response`."""

import json
from collections.abc import Iterator
from dataclasses import replace

from harness.api import Json
from harness.endpoint import Request
from harness.model.conversation import Call, Prompt, Reply, Turn, parts_of, sse, text_of
from harness.wait import Gate


def read(request: Request) -> Prompt:
    body = request.json
    turns: list[Turn] = []
    for item in body["input"]:
        match item.get("type", "message"):
            case "message":
                content = item["content"]
                turns.append(Turn(item["role"], text_of(content), images=_images(content)))
            case "function_call":
                call = Call(item["name"], json.loads(item["arguments"]), item["call_id"])
                turn = turns.pop() if turns[-1].role == "assistant" else Turn("assistant")
                turns.append(replace(turn, calls=[*turn.calls, call]))
            case "function_call_output":
                output = item["output"]
                turns.append(Turn("tool", text_of(output), (), item["call_id"], _images(output)))
    tools = {tool["name"]: tool for tool in body.get("tools", [])}
    return Prompt(request, body.get("instructions", ""), turns, tools)


def _images(content: Json) -> list[str]:
    return [part["image_url"] for part in parts_of(content) if part["type"] == "input_image"]


def _event(name: str, **fields: Json) -> bytes:
    return sse({"type": f"response.{name}"} | fields, named=True)


def _output(reply: Reply) -> list[Json]:
    items: list[Json] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append(
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"}
        )
    if reply.chunks:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    return items + [
        {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.text,
        }
        for call in reply.calls
    ]


def stream(reply: Reply) -> Iterator[bytes | Gate]:
    yield _event("created", response={"id": "resp_1", "status": "in_progress", "output": []})
    for index, item in enumerate(_output(reply)):
        pieces: list[str | Gate]
        match item["type"]:
            case "reasoning":
                opening, kind = item | {"summary": []}, "reasoning_summary_text"
                pieces, position = [reply.reasoning], {"summary_index": 0}
            case "message":
                opening, kind = item | {"content": []}, "output_text"
                pieces, position = list(reply.chunks), {"content_index": 0}
            case _:
                opening, kind = item | {"arguments": ""}, "function_call_arguments"
                pieces, position = [item["arguments"]], {}
        yield _event("output_item.added", output_index=index, item=opening)
        for piece in pieces:
            if isinstance(piece, Gate):
                yield piece
            else:
                place = {"output_index": index, "item_id": item["id"], **position}
                yield _event(f"{kind}.delta", delta=piece, **place)
        yield _event("output_item.done", output_index=index, item=item)


def ending(reply: Reply) -> Iterator[bytes]:
    status = "incomplete" if reply.at_limit else "completed"
    response: Json = {"id": "resp_1", "status": status, "output": _output(reply)}
    if reply.at_limit:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if usage := reply.usage:
        response["usage"] = {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "input_tokens_details": {"cached_tokens": usage.cached},
        }
    yield _event(status, response=response)
