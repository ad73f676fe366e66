"""Chat Completions, for providers of type `openai`."""

import json
from collections.abc import Iterator

from harness.api import Json
from harness.endpoint import Request
from harness.model.conversation import Call, Prompt, Reply, Turn, parts_of, sse, text_of
from harness.wait import Gate

DONE = b"data: [DONE]\n\n"


def read(request: Request) -> Prompt:
    body = request.json
    system = [text_of(m["content"]) for m in body["messages"] if m["role"] == "system"]
    turns = [_turn(message) for message in body["messages"] if message["role"] != "system"]
    tools = {tool["function"]["name"]: tool["function"] for tool in body.get("tools", [])}
    return Prompt(request, "\n".join(system), turns, tools)


def _turn(message: Json) -> Turn:
    content = message.get("content")
    return Turn(
        message["role"],
        text_of(content),
        [
            Call(call["function"]["name"], json.loads(call["function"]["arguments"]), call["id"])
            for call in message.get("tool_calls", [])
        ],
        message.get("tool_call_id", ""),
        [part["image_url"]["url"] for part in parts_of(content) if part["type"] == "image_url"],
    )


def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return sse({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]})


def stream(reply: Reply) -> Iterator[bytes | Gate]:
    yield chunk({"role": "assistant", "content": ""})
    if reply.reasoning:
        yield chunk({"reasoning_content": reply.reasoning})
    for piece in reply.chunks:
        yield piece if isinstance(piece, Gate) else chunk({"content": piece})
    for index, call in enumerate(reply.calls):
        opening: Json = {"id": call.id, "type": "function", "function": {"name": call.name}}
        for part in (opening, *({"function": {"arguments": text}} for text in call.fragments)):
            yield chunk({"tool_calls": [{"index": index} | part]})


def ending(reply: Reply) -> Iterator[bytes]:
    yield chunk({}, "length" if reply.at_limit else "tool_calls" if reply.calls else "stop")
    if usage := reply.usage:
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }
        yield sse({"choices": [], "usage": counts})
    yield DONE
