"""The two REST APIs that the scripts use: the plugin's, and the broker's own for AI providers."""

import base64
import json
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from demos.command import DemoError, broker_addresses, variable

Json = Any

TIMEOUT_SECONDS = 30
# The broker's credentials are not for a web proxy.
OPENER = build_opener(ProxyHandler({}))


class RefusedError(DemoError):
    def __init__(self, asked: str, status: int, reason: str) -> None:
        super().__init__(f"{asked} answered {status}: {reason}")
        self.status, self.reason = status, reason


class Api:
    """`setting` names the variable that holds `url`."""

    def __init__(self, url: str, setting: str) -> None:
        self.url, self._setting = url, setting
        credentials = variable("EMQX_API_CREDS")
        if ":" not in credentials:
            raise DemoError("EMQX_API_CREDS must be an API key and its secret, as key:secret")
        self._headers = {
            "authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}",
            "content-type": "application/json",
        }

    def request(self, method: str, path: str, body: Json = None) -> Json:
        data = None if body is None else json.dumps(body).encode()
        try:
            request = Request(self.url + path, data, self._headers, method=method)
            with OPENER.open(request, timeout=TIMEOUT_SECONDS) as response:
                return json.loads(response.read() or "null")
        except HTTPError as error:
            if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise DemoError(
                    f"the broker refused the credentials ({reason_of(error)}). Set EMQX_API_CREDS "
                    "to an administrator's API key, as key:secret."
                ) from None
            raise RefusedError(f"{method} {path}", error.code, reason_of(error)) from None
        except (OSError, HTTPException, ValueError) as error:
            raise DemoError(
                f"no API answers at {self.url} ({getattr(error, 'reason', error)}). "
                f"Start the broker, or set {self._setting}."
            ) from None

    def find(self, path: str) -> Json:
        """What a GET answers, or `None` for a 404."""
        try:
            return self.request("GET", path)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None


def reason_of(error: HTTPError) -> str:
    try:
        return str(json.loads(error.read())["message"])
    except (ValueError, LookupError, TypeError):
        return str(error.reason)


class Broker:
    """Making one checks that both APIs answer."""

    def __init__(self) -> None:
        plugin_url, core_url = broker_addresses()
        self.plugin = Api(plugin_url, "EMQX_BASE_URL")
        self.core = Api(core_url, "EMQX_CORE_BASE_URL")
        if self.plugin.find("/whoami") is None:
            raise DemoError(
                f"emqx_agent 2 is not running at {plugin_url}. "
                "Install and start the plugin, or set EMQX_BASE_URL."
            )
        if self.core.find("/ai/providers") is None:
            raise DemoError(f"there is no /ai/providers at {core_url}. Set EMQX_CORE_BASE_URL.")
