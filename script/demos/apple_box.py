"""Apple Box Conveyor: a model looks at a photo of each box, and passes or rejects it."""

from demos.broker import Json
from demos.database import TABLE
from demos.demo import Demo

INSTRUCTIONS = """\
You inspect boxes of apples on a packing line. You are given a box_id and a conveyor_id.

1. Ask the camera for a photo, with the box_id as the topic.
2. Look at every apple. The camera is simulated, so the photo is a drawing: judge it as you would \
a real one. Red, yellow and green skins, pale freckles, stems and leaves are all normal. Brown or \
black patches, white or grey mould, and worms or their holes are defects.
3. If any apple has a defect, or the box is empty, raise one alert with the box_id as the topic. \
Severity is low for one bad apple, medium for several, and high for any mould.
4. Give your result: approved only if you saw apples and all are sound, and otherwise rejected. \
The reason is one short sentence about what you saw.

If there is no photo after a second try, reject the box and say so. Never guess."""


def record(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


VERDICT = record(
    status={"type": "string", "enum": ["approved", "rejected"]}, reason={"type": "string"}
)
ALERT = record(
    reason={"type": "string"},
    defect_type={"type": "array", "items": {"type": "string"}},
    severity={"type": "string", "enum": ["low", "medium", "high"]},
)


def tools(connection: str) -> list[Json]:
    return [
        {
            "type": "message__request",
            "id": "box-shot",
            "desc": "Ask the conveyor's camera for a photo of a box. The topic is the box's id.",
            "topic_prefix": "box/shot/",
            "read_only": True,
            "timeout_ms": 15_000,
        },
        {
            "type": "message__publish",
            "id": "box-alert",
            "desc": "Alert the line's staff to a bad box. The topic is the box's id.",
            "topic_prefix": "box/alert/",
            "payload_schema": ALERT,
        },
        {
            "type": "message__publish",
            "id": "box-status",
            "desc": "Tell the conveyor the verdict on a box. The topic is the box's id.",
            "topic_prefix": "box/status/",
            "payload_schema": VERDICT,
        },
        {
            "type": "postgresql__query",
            "id": "box-register",
            "desc": "Record the verdict on a box.",
            "resource": connection,
            "query": f"insert into {TABLE} (conveyor_id, box_id, status, reason) "
            "values (${conveyor_id}, ${box_id}, ${status}, ${reason})",
        },
        {
            "type": "postgresql__query",
            "id": "box-recent",
            "desc": "Read the latest verdicts on boxes.",
            "resource": connection,
            "read_only": True,
            "query": f"select * from {TABLE} order by id desc limit 8",
        },
    ]


def pipeline(provider: str, model: str) -> Json:
    box = {"box_id": "$.event.box_id", "conveyor_id": "$.event.conveyor_id"}
    return {
        "trigger": {"topic": "$evt/conveyor/+/box/done"},
        # Any device can start it, so what it may spend has a bound.
        "budget": {"tokens": 2_000_000, "period_ms": 86_400_000},
        "steps": [
            {
                "id": "inspect",
                "type": "llm_loop",
                "provider_name": provider,
                "model": model,
                "instructions": INSTRUCTIONS,
                "input": box,
                "tools": ["message__request@box-shot", "message__publish@box-alert"],
                "set_result_schema": VERDICT,
                "result_path": "$.inspection",
            },
            {
                "id": "register",
                "type": "call_tool",
                "tool": "postgresql__query@box-register",
                "args": box | {"status": "$.inspection.status", "reason": "$.inspection.reason"},
                "result_path": "$.db_result",
            },
            {
                "id": "notify",
                "type": "call_tool",
                "tool": "message__publish@box-status",
                "args": {"topic": "$.event.box_id", "payload": "$.inspection"},
                "result_path": "$.notify_result",
            },
        ],
    }


APPLE_BOX = Demo(
    title="Apple Box Conveyor",
    page="/apple-box/ui",
    pipeline_id="apple-box-inspection",
    default_model="gpt-5.4-mini",
    provider="apple-inspector",
    tools=tools,
    pipeline=pipeline,
)
