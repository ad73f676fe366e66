"""The model server. The path of a request decides its wire format."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness.broker import Broker
from harness.endpoint import Endpoint, Request, Response, Script
from harness.model import chat, messages, responses
from harness.model.conversation import Prompt, Reply
from harness.names import unique
from harness.wait import Gate, Inbox

KINDS = ("openai", "openai_response", "anthropic")


class Format(NamedTuple):
    read: Callable[[Request], Prompt]
    stream: Callable[[Reply], Iterator[bytes | Gate]]
    ending: Callable[[Reply], Iterator[bytes]]


FORMATS = {
    "/v1/chat/completions": Format(chat.read, chat.stream, chat.ending),
    "/v1/responses": Format(responses.read, responses.stream, responses.ending),
    "/v1/messages": Format(messages.read, messages.stream, messages.ending),
}


def failure(
    status: int, message: str = "scripted failure", code: str = "", retry_after: float | None = None
) -> Response:
    """An error in the shape that all three formats share."""
    error = {"message": message, "type": code or "api_error", "code": code or None}
    headers = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
    return Response.json({"type": "error", "error": error}, status, headers)


def raw_stream(*parts: bytes | Gate, cut: bool = False) -> Response:
    return Response(200, parts, {"content-type": "text/event-stream"}, cut=cut)


class Model(Script[Prompt, Reply | Response]):
    """A server, and a provider of type `kind` in the broker that points to it.

    Script it with replies, or with responses for failures and raw bytes. Like a real provider it
    answers 400 to a conversation that parts a call from its result; `flaws` records those.
    """

    def __init__(self, broker: Broker, kind: str = "openai") -> None:
        super().__init__(failure(400, "no reply is scripted"))
        self.kind = kind
        self.name = "scripted-model"
        self.key = unique("sk-secret")
        self.prompts: Inbox[Prompt] = Inbox("the model")
        self.flaws: list[str] = []
        self._endpoint = Endpoint()
        self._endpoint.always(self._respond)
        self.url = f"{self._endpoint.url}/v1"
        self.provider = broker.add_provider(kind, self.url, self.key)

    @property
    def choice(self) -> dict[str, str]:
        """The fields by which a step, a request or a fallback picks this model."""
        return {"provider_name": self.provider, "model": self.name}

    def close(self) -> None:
        self._endpoint.close()

    def _respond(self, request: Request) -> Response:
        try:
            wire = FORMATS[request.path]
            prompt = wire.read(request)
        except (LookupError, TypeError, ValueError) as error:
            return self._refuse(f"malformed request: {error!r}", request)
        if flaw := prompt.flaw():
            return self._refuse(flaw, request)
        answer = self._answer_to(prompt)
        self.prompts.put(prompt)
        if isinstance(answer, Response):
            return answer
        ending = () if answer.cut else wire.ending(answer)
        return raw_stream(*wire.stream(answer), *ending, cut=answer.cut)

    def _refuse(self, flaw: str, request: Request) -> Response:
        self.flaws.append(f"{flaw}: {request.body!r:.2000}")
        return failure(400, flaw, "invalid_request_error")
