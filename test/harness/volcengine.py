"""A stand-in for Volcengine's RTC OpenAPI that checks signatures and tokens."""

import base64
import hashlib
import hmac
import struct
import time

from harness.api import Json
from harness.endpoint import Endpoint, Request, Response, Script
from harness.names import unique
from harness.wait import Inbox

APP_ID = "0123456789abcdef01234567"
SIGNED = ("content-type", "host", "x-content-sha256", "x-date")
OK = {"Result": "ok", "ResponseMetadata": {"RequestId": "1"}}


def refusal(code: str) -> Response:
    return Response.json({"ResponseMetadata": {"Error": {"Code": code, "Message": "refused"}}})


class Volcengine(Script[Request, Response]):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(Response.json(OK))
        self.rtc: dict[str, Json] = {
            "app_id": APP_ID,
            "app_key": unique("app-key"),
            "access_key": unique("AK"),
            "secret_key": unique("secret-key"),
            "url": endpoint.url,
            "config": {
                "TTSConfig": {"ProviderParams": {"app": {"token": unique("tts-token")}}},
                "LLMConfig": {"Mode": "ArkV3", "SystemMessages": ["Be brief."], "TopP": 0.3},
            },
        }
        #: The bodies of the calls that were signed rightly.
        self.starts: Inbox[Json] = Inbox("StartVoiceChat")
        self.stops: Inbox[Json] = Inbox("StopVoiceChat")
        endpoint.always(self._respond)

    def admits(self, token: str) -> tuple[str, str]:
        """The room and the user of a token, which must be genuine and current."""
        assert token.startswith(f"001{APP_ID}")
        message, signature = _counted(base64.b64decode(token[27:], validate=True))
        assert signature == hmac.digest(self.rtc["app_key"].encode(), message, "sha256")
        assert struct.unpack_from("<III", message)[2] > time.time()
        room, user = _counted(message[12:])
        return room.decode(), user.decode()

    def _respond(self, request: Request) -> Response:
        if request.headers["authorization"] != self._authorization(request):
            return refusal("SignatureDoesNotMatch")
        actions = {"StartVoiceChat": self.starts, "StopVoiceChat": self.stops}
        answer = self._answer_to(request)
        actions[request.query["Action"][0]].put(request.json)
        return answer

    def _authorization(self, request: Request) -> str:
        headers = [f"{name}:{request.headers[name]}" for name in SIGNED]
        query = "&".join(sorted(request.target.partition("?")[2].split("&")))
        body_hash = hashlib.sha256(request.body).hexdigest()
        canonical = "\n".join(["POST", "/", query, *headers, "", ";".join(SIGNED), body_hash])
        date = request.headers["x-date"]
        scope = f"{date[:8]}/cn-north-1/rtc/request"
        key = self.rtc["secret_key"].encode()
        canonical_hash = hashlib.sha256(canonical.encode()).hexdigest()
        for part in (*scope.split("/"), f"HMAC-SHA256\n{date}\n{scope}\n{canonical_hash}"):
            key = hmac.digest(key, part.encode(), "sha256")
        return (
            f"HMAC-SHA256 Credential={self.rtc['access_key']}/{scope}, "
            f"SignedHeaders={';'.join(SIGNED)}, Signature={key.hex()}"
        )


def _counted(data: bytes) -> tuple[bytes, bytes]:
    """The first two fields, each of which follows its length."""
    end = 2 + int.from_bytes(data[:2], "little")
    return data[2:end], data[end + 2 :][: int.from_bytes(data[end : end + 2], "little")]
