"""Find tools for AI agents, and pay for each call."""

from toolbooth_program import program

from ._client import Approver, Toolbooth, connect
from ._errors import (
    DeniedError,
    InvalidArgumentsError,
    NotFoundError,
    ToolboothError,
    ToolFailedError,
    UnavailableError,
)
from ._models import Answer, Balance, Description, Function, Match, Receipt, Tool

__all__ = [
    "Answer",
    "Approver",
    "Balance",
    "DeniedError",
    "Description",
    "Function",
    "InvalidArgumentsError",
    "Match",
    "NotFoundError",
    "Receipt",
    "Tool",
    "ToolFailedError",
    "Toolbooth",
    "ToolboothError",
    "UnavailableError",
    "connect",
    "program",
]
