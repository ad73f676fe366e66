"""Step definitions and schemas, in short."""

from harness.api import Json
from harness.handles import Tool
from harness.model import Model
from harness.names import unique


def call_tool(tool: Tool, args: Json, **fields: Json) -> Json:
    return {"id": unique("step"), "type": "call_tool", "tool": tool.ref, "args": args} | fields


def publish(tool: Tool, payload: Json, topic: str = "out", **fields: Json) -> Json:
    return call_tool(tool, {"topic": topic, "payload": payload}, **fields)


def llm_loop(model: Model, /, *tools: Tool, **fields: Json) -> Json:
    """Shows the model the event as `event`, and stores its answer at `$.answer`."""
    step = {
        "id": "ask",
        "type": "llm_loop",
        "instructions": "Judge the reading.",
        "tools": [tool.ref for tool in tools],
        "input": {"event": "$.event"},
        "result_path": "$.answer",
    }
    return step | model.choice | fields


def break_if(path: str, *, negated: bool = False, **fields: Json) -> Json:
    return {"id": unique("step"), "type": "break", "path": path, "not": negated} | fields


def closed_object(**types: Json) -> Json:
    """The schema of an object with exactly these properties, each a type's name or a schema."""
    return {
        "type": "object",
        "properties": {k: {"type": v} if isinstance(v, str) else v for k, v in types.items()},
        "required": list(types),
        "additionalProperties": False,
    }


def wait_for(topic: str, **fields: Json) -> Json:
    """Leaves the message at `$.heard`."""
    return {"id": "wait", "type": "wait", "topic": topic, "result_path": "$.heard"} | fields
