"""Prompts and replies in terms that belong to no provider."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.api import Json
from harness.endpoint import Request
from harness.names import unique
from harness.wait import Gate


@dataclass(frozen=True)
class Call:
    name: str
    #: Text is sent as it is, so that it can be broken JSON.
    arguments: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: unique("call"))

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def fragments(self) -> tuple[str, str]:
        middle = len(self.text) // 2
        return self.text[:middle], self.text[middle:]


@dataclass(frozen=True)
class Usage:
    #: Includes `cached`.
    input: int = 10
    output: int = 5
    cached: int = 0


@dataclass(frozen=True)
class Reply:
    #: Pieces of text; the stream waits at each gate.
    chunks: Sequence[str | Gate] = ()
    calls: Sequence[Call] = ()
    reasoning: str = ""
    usage: Usage | None = field(default_factory=Usage)
    #: It ends for having reached the output limit.
    at_limit: bool = False
    #: The connection breaks before the reply has ended.
    cut: bool = False

    @property
    def text(self) -> str:
        return "".join(chunk for chunk in self.chunks if isinstance(chunk, str))


def says(*chunks: str | Gate, **options: Any) -> Reply:
    return Reply(chunks, **options)


def calls(name: str, arguments: Json, **options: Any) -> Reply:
    return Reply(calls=[Call(name, arguments)], **options)


def set_result(result: Json, **options: Any) -> Reply:
    return calls("set_result", result, **options)


@dataclass(frozen=True)
class Turn:
    #: `user`, `assistant` or `tool`.
    role: str
    text: str = ""
    calls: Sequence[Call] = ()
    #: The call that a `tool` turn answers.
    call_id: str = ""
    #: URLs or data URIs.
    images: Sequence[str] = ()

    @property
    def json(self) -> Json:
        return json.loads(self.text)


@dataclass(frozen=True)
class Prompt:
    """One request to the model."""

    http: Request = field(repr=False)
    instructions: str
    turns: list[Turn]
    #: Each function's `description` and `parameters`, by name, in the order sent.
    tools: dict[str, Json]

    @property
    def body(self) -> Json:
        return self.http.json

    @property
    def text(self) -> str:
        """All that the conversation says."""
        return "\n".join(turn.text for turn in self.turns)

    @property
    def results(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == "tool"]

    def flaw(self) -> str | None:
        """Why a real provider would refuse this conversation."""
        awaited: list[str] = []
        for turn in self.turns:
            if turn.role == "tool":
                if turn.call_id not in awaited:
                    return f"result {turn.call_id!r} follows no call"
                awaited.remove(turn.call_id)
            elif awaited:
                break
            else:
                awaited = [call.id for call in turn.calls]
        if awaited:
            return f"calls {awaited} have no result"
        return None if self.turns else "there are no messages"


def sse(data: Json, *, named: bool = False) -> bytes:
    """One server-sent event; `named` repeats its `type` as the event's name."""
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def parts_of(content: Json) -> list[Json]:
    """Every provider takes content as plain text or as a list of typed parts."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: Json) -> str:
    return "\n".join(part["text"] for part in parts_of(content) if "text" in part)
