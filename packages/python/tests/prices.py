"""Prints the price of the function that a search finds, and then the tool's."""

import asyncio

import toolbooth


async def main() -> None:
    async with toolbooth.connect() as registry:
        [found] = await registry.search("repeat a text", max_price="0.5")
        print(found.price, found.full_price.normalize())


asyncio.run(main())
