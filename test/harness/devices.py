"""The device's side of the client-to-agent protocol and of MCP over MQTT."""

import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness.agent import Agent
from harness.api import Json
from harness.model import Model
from harness.mqtt import Client, Message
from harness.names import unique
from harness.wait import Inbox

INSTRUCTIONS = "You look after a plant."
LIGHT = {
    "name": "light",
    "description": "Switches the light",
    "inputSchema": {
        "type": "object",
        "properties": {"action": {"type": "string", "enum": ["on", "off"]}},
        "required": ["action"],
    },
}


def agent_definition(model: Model, **fields: Json) -> Json:
    return {"id": unique("agent"), "instructions": INSTRUCTIONS} | model.choice | fields


def host_agent(agent: Agent, model: Model, **fields: Json) -> str:
    """Returns the new agent's id."""
    definition = agent_definition(model, **fields)
    agent.api.post("/agents", definition)
    return str(definition["id"])


@dataclass
class Answer:
    """All that came for one turn, up to its `textTalkFinished`."""

    messages: list[Json]

    def of(self, method: str) -> list[Json]:
        return [it["params"] for it in self.messages if it.get("method") == method]

    @property
    def text(self) -> str:
        return "".join(delta["textDelta"] for delta in self.of("textTalkDelta"))

    @property
    def audio(self) -> bytes:
        return b"".join(base64.b64decode(clip["audioBase64"]) for clip in self.of("voiceTalk"))

    @property
    def error(self) -> Json:
        return self.messages[-1]["params"].get("error")


class Talker:
    """A client of one agent."""

    def __init__(self, client: Client, agent_id: str, client_id: str | None = None) -> None:
        self.client = client
        self.id = client_id or client.id
        self.topic = f"$agent/{agent_id}/{self.id}"
        self.inbox = client.subscribe_json(f"$agent-client/{self.id}/#", qos=1)

    def send(self, method: str, params: Json = None, **members: Json) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params or {}} | members
        assert self.client.publish(self.topic, message, qos=1) == 0

    def request(self, method: str, request_id: Json = None) -> Json:
        """Returns the response, which must be the next message."""
        request_id = request_id or unique("request")
        self.send(method, id=request_id)
        response = self.inbox.next()
        assert response.get("id") == request_id, response
        return response

    def say(self, text: str, task_id: str = "t1") -> Answer:
        self.send("textTalk", {"taskId": task_id, "text": text})
        return self.answer()

    def speak(self, pcm: bytes, rate: int = 16_000, **overrides: Json) -> None:
        clip = {"taskId": "v1", "audioEncoding": "pcm", "sampleRate": rate}
        clip |= {"audioBase64": base64.b64encode(pcm).decode(), "duration": len(pcm) * 500 // rate}
        self.send("voiceTalk", clip | overrides)

    def answer(self) -> Answer:
        return Answer(self.inbox.until(lambda it: it.get("method") == "textTalkFinished"))


class McpServer:
    """Lists its tools one to a page. It answers a call with `result`, or else with the call's
    arguments, unless it `is_stuck`."""

    def __init__(self, client: Client, name: str, *tools: Json) -> None:
        self.tools = list(tools or [LIGHT])
        self.is_stuck = False
        self.result: Json = None
        self.calls: Inbox[Json] = Inbox("the device's tools")
        #: Every message of an MCP client.
        self.heard: Inbox[Json] = Inbox("the device's MCP server")
        self._client = client
        self._address = f"{client.id}/{name}"
        self._worker = ThreadPoolExecutor(1)
        for topic in (f"$mcp-server/{self._address}", f"$mcp-rpc/+/{self._address}"):
            client.on(topic, self._hear, qos=1)

    def announce(self) -> None:
        params = {"description": "A lamp"}
        online = {"jsonrpc": "2.0", "method": "notifications/server/online", "params": params}
        self._client.publish(f"$mcp-server/presence/{self._address}", online, qos=1, retain=True)

    def withdraw(self) -> None:
        self._client.publish(f"$mcp-server/presence/{self._address}", b"", qos=1, retain=True)

    def change(self, *tools: Json) -> None:
        self.tools = list(tools)
        changed = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        self._client.publish(f"$mcp-server/capability/{self._address}", changed, qos=1)

    def _hear(self, message: Message) -> None:
        properties = dict(message.properties.get("UserProperty", []))
        if properties.get("MCP-COMPONENT-TYPE") != "mcp-client":
            return
        request = message.json
        self.heard.put(request)
        if "id" in request and (result := self._result(request["method"], request["params"])):
            topic = f"$mcp-rpc/{properties['MCP-MQTT-CLIENT-ID']}/{self._address}"
            response = {"jsonrpc": "2.0", "id": request["id"], "result": result}
            self._worker.submit(self._client.publish, topic, response, qos=1)

    def _result(self, method: str, params: Json) -> Json:
        if method == "initialize":
            return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}}
        if method == "tools/list":
            page = int(params.get("cursor", 0))
            more = {"nextCursor": str(page + 1)} if page + 1 < len(self.tools) else {}
            return {"tools": self.tools[page : page + 1]} | more
        self.calls.put(params)
        done = {"type": "text", "text": f"done: {params['arguments']}"}
        return None if self.is_stuck else self.result or {"content": [done]}
