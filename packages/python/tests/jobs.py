"""Starts a job, collects it through another connection, and rates its tool.

It needs full autonomy, and a tool that runs jobs and has been paid.
"""

import asyncio

import toolbooth


async def main() -> None:
    async with toolbooth.connect() as registry:
        [found] = await registry.search("repeat a text", sort="rating")
        [echo] = found.matched_functions
        assert echo.input_schema["required"] == ["text"], found
        job = await registry.start_job(found.tool_id, echo.name, {"text": "tide"})

    async with toolbooth.connect() as registry:
        answer = await registry.wait_job(job.id)
        assert answer.signed_receipt and answer.receipt.problem is None, answer
        assert [(it.id, it.status) for it in await registry.jobs()] == [(job.id, "succeeded")]
        assert (await registry.cancel_job(job.id)).status == "succeeded"

        assert (await registry.rate(found.tool_id, 4)).stars == 4
        for refused, name in [
            (registry.rate(found.tool_id, 6), "InvalidStars"),
            (registry.wait_job("other"), "UnknownJob"),
        ]:
            [error] = await asyncio.gather(refused, return_exceptions=True)
            assert error.name == name, error
    print(answer.text)


asyncio.run(main())
