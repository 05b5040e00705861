"""Why a request gave no answer."""

from typing import Any


class ToolboothError(Exception):
    """The text says what to do. `name`, such as `OverBudget`, is stable."""

    def __init__(self, name: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.name = name
        self.retryable = retryable


class DeniedError(ToolboothError):
    """The policy or its owner said no, and nothing was paid."""


class NotFoundError(ToolboothError):
    """There is no such tool or function."""


class InvalidArgumentsError(ToolboothError):
    """The arguments are not what the function takes."""


class UnavailableError(ToolboothError):
    """The tool, or something on the way to it, is out of reach or busy."""


class ToolFailedError(ToolboothError):
    """The tool ran, and reported an error in its own words."""


_KINDS = {
    "denied": DeniedError,
    "not_found": NotFoundError,
    "invalid_arguments": InvalidArgumentsError,
    "unavailable": UnavailableError,
    "tool": ToolFailedError,
}


def error_of(message: str, cause: dict[str, Any] | None) -> ToolboothError:
    """The bridge gives a `cause` for its own errors, and passes on none of a tool's."""
    if cause is None:
        return ToolFailedError("ToolFailed", message)
    kind = _KINDS.get(cause["kind"], ToolboothError)
    return kind(cause["name"], message, retryable=cause["retryable"])
