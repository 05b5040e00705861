"""The OpenAI Agents SDK's MCP client, on the stdio server that the arguments name.

Usage: openai_agent.py ARGUMENTS_OF_CALL COMMAND [ARGUMENT ...]

It keeps the SDK's default timeout and, as a model would, asks again whenever a call times out.
It prints the result and the number of timeouts as one JSON object. No model is involved.
"""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

from agents import set_tracing_disabled
from agents.mcp import MCPServerStdio
from mcp import MCPError
from mcp.types import REQUEST_TIMEOUT

ATTEMPTS = 20

T = TypeVar("T")


async def until_answered(request: Callable[[], Awaitable[T]]) -> tuple[T, int]:
    """Repeats a request while it times out. Returns its answer and the number of timeouts."""
    for timeouts in range(ATTEMPTS):
        try:
            return await request(), timeouts
        except MCPError as error:
            if error.code != REQUEST_TIMEOUT:
                raise
    raise TimeoutError(f"no answer in {ATTEMPTS} attempts")


async def main(arguments: str, command: str, *options: str) -> None:
    set_tracing_disabled(True)
    server = MCPServerStdio({"command": command, "args": list(options), "env": dict(os.environ)})
    async with AsyncExitStack() as stack:
        # On a busy machine, even starting the server can outlast the timeout.
        await until_answered(lambda: stack.enter_async_context(server))
        result, timeouts = await until_answered(
            lambda: server.call_tool("call", json.loads(arguments))
        )
    print(json.dumps({"timeouts": timeouts, **result.model_dump(mode="json", by_alias=True)}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
