"""An MCP server made with the official Python SDK."""

import threading
from typing import Any, Self

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp.types import EmptyResult, PingRequest
from pydantic import BaseModel
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from harness.names import LOOPBACK, free_port
from harness.wait import Inbox, eventually

PHOTO = b"\x89PNG\r\n\x1a\n a vat of curd"


class Forecast(BaseModel):
    city: str
    celsius: float


class McpServer:
    """With `legacy` it knows only the protocol versions that begin with `initialize`. `options`
    are those of the SDK's `streamable_http_app`."""

    def __init__(self, *, legacy: bool = False, port: int = 0, **options: Any) -> None:
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}/mcp"
        #: The headers of each HTTP request.
        self.requests: Inbox[dict[str, str]] = Inbox("the MCP server")
        #: What its tools did.
        self.log: Inbox[str] = Inbox("the MCP server's log")
        self._legacy = legacy
        self._app = self._tools().streamable_http_app(**options)
        config = uvicorn.Config(
            self._serve,
            host=LOOPBACK,
            port=self.port,
            interface="asgi3",
            log_level="critical",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)

    def _tools(self) -> MCPServer:
        server = MCPServer("weather", log_level="CRITICAL")

        @server.tool()
        def forecast(city: str, offset: float = 0.0) -> Forecast:
            """Tomorrow's temperature in a city."""
            self.log.put(f"forecast {city}")
            if city == "Atlantis":
                raise ToolError("no station in Atlantis")
            return Forecast(city=city, celsius=21.5 + offset)

        @server.tool(structured_output=False)
        def repeat(text: str, times: int = 1) -> str:
            return text * times

        @server.tool(structured_output=False)
        def webcam() -> list[str | Image]:
            return ["taken at noon", Image(data=PHOTO, format="png")]

        @server.tool()
        async def stall() -> None:
            try:
                await anyio.sleep_forever()
            finally:
                self.log.put("cancelled")

        @server.tool(structured_output=False)
        async def ask_back(context: Context) -> str:
            """Makes two requests of the client, on the stream of the call."""
            on_stream = ServerMessageMetadata(related_request_id=context.request_id)
            await context.session.send_request(PingRequest(), EmptyResult, metadata=on_stream)
            try:
                return (await context.elicit("Where?", Forecast)).action
            except MCPError as refusal:
                return refusal.message

        return server

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.put(headers)
            if self._legacy and headers.get("mcp-protocol-version", "") >= "2026":
                return await PlainTextResponse("Unsupported version", 400)(scope, receive, send)
        return await self._app(scope, receive, send)

    def __enter__(self) -> Self:
        self._thread.start()
        eventually(lambda: self._server.started, "the MCP server to start")
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
