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
from ._models import (
    Answer,
    Balance,
    Description,
    Function,
    Job,
    Match,
    MatchedFunction,
    Rated,
    Rating,
    Receipt,
    Tool,
)

__all__ = [
    "Answer",
    "Approver",
    "Balance",
    "DeniedError",
    "Description",
    "Function",
    "InvalidArgumentsError",
    "Job",
    "Match",
    "MatchedFunction",
    "NotFoundError",
    "Rated",
    "Rating",
    "Receipt",
    "Tool",
    "ToolFailedError",
    "Toolbooth",
    "ToolboothError",
    "UnavailableError",
    "connect",
    "program",
]
