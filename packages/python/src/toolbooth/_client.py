"""The client. It starts the program's MCP bridge, which holds the wallet and the policy."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from decimal import Decimal
from typing import Any, Literal, cast

from mcp import Client, MCPError, StdioServerParameters
from mcp.client import ClientRequestContext
from mcp.types import CallToolResult, ElicitRequestParams, ElicitResult, RequestParamsMeta

from toolbooth_program import program

from ._errors import ToolboothError, UnavailableError, error_of
from ._models import Answer, Balance, Description, Job, Match, Rated, Receipt

Approver = Callable[[str], Awaitable[bool]]
Price = Decimal | str

_NOTICES = "toolbooth/notices"
_JOB = "toolbooth/job"


class Toolbooth:
    """Finds tools and pays for calls. Get one from `connect`."""

    def __init__(self, bridge: Client) -> None:
        self._bridge = bridge

    async def search(
        self,
        query: str,
        *,
        max_price: Price | None = None,
        limit: int | None = None,
        sort: Literal["relevance", "rating"] | None = None,
        min_rating: float | None = None,
    ) -> list[Match]:
        """Tools that this wallet can call, best first."""
        found = await self._read(
            "search",
            query=query,
            max_price=_text(max_price),
            limit=limit,
            sort=sort,
            min_rating=min_rating,
        )
        return [Match.model_validate(tool) for tool in found["tools"]]

    async def describe(self, tool: str, function: str | None = None) -> Description:
        """A tool's price and functions. `tool` is an id, or OWNER/NAME."""
        return Description.model_validate(
            await self._read("describe", tool=tool, function=function)
        )

    async def call(
        self,
        tool: str,
        function: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        max_price: Price | None = None,
        again: bool = False,
    ) -> Answer:
        """Pays for one call, within the policy and the price that was last shown.

        For two minutes after a slow call, or until that tool's next call, the same call shares
        its answer and pays nothing.
        With `again`, it buys a new one. If the call is a job, this waits for its end.
        """
        call = _call(tool, function, arguments, max_price, again)
        return _answer(await self._ask("call", **call))

    async def start_job(
        self,
        tool: str,
        function: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        max_price: Price | None = None,
        again: bool = False,
    ) -> Job:
        """Starts a call, which any later connection with this wallet can collect by the job's id.

        Until then the same call gives the same job. With `again`, it starts another.
        """
        call = _call(tool, function, arguments, max_price, again)
        return Job.model_validate(((await self._ask("call", "detach", **call)).meta or {})[_JOB])

    async def wait_job(self, job: str) -> Answer:
        """Waits for a job's end, and gives or raises what its call would have."""
        return _answer(await self._ask("job", job=job))

    async def cancel_job(self, job: str) -> Job:
        """Stops a job, which then costs nothing. One that has succeeded already stays so."""
        return Job.model_validate(await self._read("job", job=job, cancel=True))

    async def jobs(self) -> list[Job]:
        """This wallet's jobs as they stand now, oldest first."""
        return [Job.model_validate(job) for job in (await self._read("job"))["jobs"]]

    async def rate(self, tool: str, stars: int) -> Rated:
        """Gives a tool that this account has paid from 1 to 5 stars, for a chain fee."""
        return Rated.model_validate(await self._read("rate_tool", tool=tool, stars=stars))

    async def balance(self) -> Balance:
        return Balance.model_validate(await self._read("balance", receipts=0))

    async def receipts(self, limit: int = 100) -> list[Receipt]:
        """The latest paid calls, newest first. The wallet keeps 100."""
        balance = await self._read("balance", receipts=limit)
        return [Receipt.model_validate(receipt) for receipt in balance["receipts"]]

    async def _read(self, name: str, /, **arguments: object) -> dict[str, Any]:
        return dict((await self._ask(name, **arguments)).structured_content or {})

    async def _ask(self, name: str, if_job: str = "wait", /, **arguments: object) -> CallToolResult:
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            meta = cast(RequestParamsMeta, {_JOB: if_job})
            result = await self._bridge.call_tool(name, given, meta=meta)
        except MCPError as error:
            raise UnavailableError("BridgeFailed", f"the bridge failed: {error}") from error
        if result.is_error:
            text = "\n".join(block.text for block in result.content if block.type == "text")
            raise error_of(text, (result.meta or {}).get("toolbooth/error"))
        return result


@asynccontextmanager
async def connect(
    options: Sequence[str] = (), *, approve: Approver | None = None
) -> AsyncIterator[Toolbooth]:
    """Runs `toolbooth mcp` with these `options`, such as `["--signer", "agent"]`, and with this
    process's environment. Under a supervised policy, `approve` is asked before each payment.
    """

    async def ask(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        allowed = approve is not None and await approve(params.message)
        return ElicitResult(action="accept" if allowed else "decline")

    server = StdioServerParameters(command=program(), args=["mcp", *options], env=dict(os.environ))
    # It is closed with no exception passed in, since the MCP client would wrap that in a group.
    stack = AsyncExitStack()
    try:
        client = Client(server, elicitation_callback=ask if approve else None)
        bridge = await stack.enter_async_context(client)
    except* MCPError as errors:
        message = "`toolbooth mcp` did not start: its standard error says why"
        raise ToolboothError("BridgeFailed", message) from errors
    try:
        yield Toolbooth(bridge)
    finally:
        await stack.aclose()


def _call(
    tool: str,
    function: str,
    arguments: Mapping[str, Any] | None,
    max_price: Price | None,
    again: bool,
) -> dict[str, object]:
    return {
        "tool": tool,
        "function": function,
        "arguments": arguments and dict(arguments),
        "max_price": _text(max_price),
        "again": again,
    }


def _answer(result: CallToolResult) -> Answer:
    meta, structured = result.meta or {}, result.structured_content
    receipt, shared = meta.get("toolbooth/receipt"), "toolbooth/shared" in meta
    # The bridge adds a sentence for models about each of those two.
    own = len(result.content) - (receipt is not None) - shared
    return Answer(
        content=result.content[:own],
        structured=structured and {k: v for k, v in structured.items() if k != _NOTICES},
        receipt=receipt and Receipt.model_validate(receipt),
        signed_receipt=receipt and receipt.get("signed"),
        shared=shared,
    )


def _text(price: Price | None) -> str | None:
    return f"{price:f}" if isinstance(price, Decimal) else price
