"""A REST client that checks statuses."""

from typing import Any

import httpx

from harness.wait import PATIENCE

Json = Any


class Api:
    """`get`, `post`, `put` and `delete` return the JSON of a 2xx answer, and raise on any other."""

    def __init__(self, url: str, credentials: tuple[str, str] | None) -> None:
        self.url = url
        # EMQX closes a connection that has been idle for 5 seconds, as long as httpx would keep it.
        limits = httpx.Limits(keepalive_expiry=2)
        self._http = httpx.Client(
            base_url=url, auth=credentials, timeout=4 * PATIENCE, limits=limits, trust_env=False
        )

    def request(self, method: str, path: str, body: Json = None, **options: Any) -> httpx.Response:
        """Returns the answer whatever its status. `options` are those of httpx."""
        return self._http.request(method, path, json=body, **options)

    def get(self, path: str, **query: str | int) -> Json:
        return checked(self.request("GET", path, params=query or None))

    def post(self, path: str, body: Json = None) -> Json:
        return checked(self.request("POST", path, body))

    def put(self, path: str, body: Json = None) -> Json:
        return checked(self.request("PUT", path, body))

    def delete(self, path: str) -> Json:
        return checked(self.request("DELETE", path))

    def status(self, path: str) -> int | None:
        """The status of a GET, or `None` if the server is not there."""
        try:
            return self.request("GET", path).status_code
        except httpx.TransportError:
            return None

    def close(self) -> None:
        self._http.close()


def checked(response: httpx.Response) -> Json:
    if not response.is_success:
        asked = f"{response.request.method} {response.request.url.path}"
        raise AssertionError(f"{asked} answered {response.status_code}: {response.text}")
    return response.json() if response.content else None
