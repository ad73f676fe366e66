"""The Messages API, for providers of type `anthropic`."""

from collections.abc import Iterator

from harness.api import Json
from harness.endpoint import Request
from harness.model.conversation import Call, Prompt, Reply, Turn, parts_of, sse, text_of
from harness.wait import Gate


def read(request: Request) -> Prompt:
    body = request.json
    turns = [turn for message in body["messages"] for turn in _turns(message)]
    tools = {t["name"]: t | {"parameters": t["input_schema"]} for t in body.get("tools", [])}
    return Prompt(request, text_of(body.get("system")), turns, tools)


def _turns(message: Json) -> Iterator[Turn]:
    blocks = parts_of(message["content"])
    if message["role"] == "assistant":
        made = [Call(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use"]
        yield Turn("assistant", text_of(blocks), made)
        return
    for block in blocks:
        if block["type"] == "tool_result":
            content = block["content"]
            yield Turn("tool", text_of(content), (), block["tool_use_id"], _images(content))
        else:
            yield Turn("user", text_of([block]), images=_images([block]))


def _images(content: Json) -> list[str]:
    sources = [part["source"] for part in parts_of(content) if part["type"] == "image"]
    return [s.get("url") or f"data:{s['media_type']};base64,{s['data']}" for s in sources]


def _event(name: str, **fields: Json) -> bytes:
    return sse({"type": name} | fields, named=True)


def _blocks(reply: Reply) -> Iterator[tuple[Json, list[Json]]]:
    """Each content block as it opens, with its deltas."""
    if reply.reasoning:
        thinking = {"type": "thinking_delta", "thinking": reply.reasoning}
        signature = {"type": "signature_delta", "signature": "sealed"}
        yield {"type": "thinking", "thinking": ""}, [thinking, signature]
    if reply.chunks:
        yield (
            {"type": "text", "text": ""},
            [c if isinstance(c, Gate) else {"type": "text_delta", "text": c} for c in reply.chunks],
        )
    for call in reply.calls:
        yield (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": {}},
            [{"type": "input_json_delta", "partial_json": text} for text in call.fragments],
        )


def stream(reply: Reply) -> Iterator[bytes | Gate]:
    message: Json = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    if usage := reply.usage:
        message["usage"] = {
            "input_tokens": usage.input - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": 1,
        }
    yield _event("message_start", message=message)
    for index, (block, deltas) in enumerate(_blocks(reply)):
        yield _event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            if isinstance(delta, Gate):
                yield delta
            else:
                yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)


def ending(reply: Reply) -> Iterator[bytes]:
    reason = "max_tokens" if reply.at_limit else "tool_use" if reply.calls else "end_turn"
    usage = {"usage": {"output_tokens": reply.usage.output}} if reply.usage else {}
    yield _event("message_delta", delta={"stop_reason": reason}, **usage)
    yield _event("message_stop")
