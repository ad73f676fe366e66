"""A scripted model that speaks the wire formats of EMQX's three provider types."""

from harness.model.conversation import Call, Prompt, Reply, Turn, Usage, calls, says, set_result
from harness.model.server import KINDS, Model, failure

__all__ = [
    "KINDS",
    "Call",
    "Model",
    "Prompt",
    "Reply",
    "Turn",
    "Usage",
    "calls",
    "failure",
    "says",
    "set_result",
]
