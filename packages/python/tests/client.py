"""Makes one paid call through the typed client, and meets each kind of error.

It needs a supervised policy, and a tool at 0.25 whose `echo` fails when its text is "fail".
"""

import asyncio
from collections.abc import Awaitable
from decimal import Decimal

import toolbooth

PRICE = Decimal("0.25")


async def refusal(answer: Awaitable[object]) -> tuple[type, str]:
    try:
        await answer
    except toolbooth.ToolboothError as error:
        return type(error), error.name
    raise AssertionError("it was not refused")


async def main() -> None:
    questions = []

    async def approve(question: str) -> bool:
        questions.append(question)
        return "no thanks" not in question

    async with toolbooth.connect(approve=approve) as registry:
        [found] = await registry.search("repeat a text", max_price=Decimal("1E+1"))
        assert (found.price, found.gateway_host, found.age_days) == (PRICE, "127.0.0.1", 0), found
        tool = found.tool_id
        described = await registry.describe(tool)
        assert described.functions[0].input_schema["required"] == ["text"], described

        answer = await registry.call(tool, "echo", {"text": "tide"})
        assert (answer.text, list(answer.structured)) == ("tide", ["run"]), answer
        assert answer.receipt.amount == PRICE and "0.25" in questions[0], (answer, questions)
        assert await registry.receipts(1) == [answer.receipt]
        assert (await registry.balance()).spent_today >= PRICE

        assert [
            await refusal(registry.call(tool, "echo", {"text": "x"}, max_price="0.1")),
            await refusal(registry.call(tool, "echo", {"text": "no thanks"})),
            await refusal(registry.call(tool, "echo", {})),
            await refusal(registry.describe(tool, "other")),
            await refusal(registry.call(tool, "echo", {"text": "fail"})),
        ] == [
            (toolbooth.DeniedError, "PriceTooHigh"),
            (toolbooth.DeniedError, "Declined"),
            (toolbooth.InvalidArgumentsError, "InvalidArguments"),
            (toolbooth.NotFoundError, "UnknownFunction"),
            (toolbooth.ToolFailedError, "ToolFailed"),
        ]

    async def escapes(options: list[str]) -> None:
        async with toolbooth.connect(options) as registry:
            await registry.call(tool, "echo", {"text": "unasked"})

    assert (await refusal(escapes([])))[0] is toolbooth.DeniedError
    assert (await refusal(escapes(["--signer", "nobody"])))[1] == "BridgeFailed"
    print(answer.text)


asyncio.run(main())
