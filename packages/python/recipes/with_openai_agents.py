"""An agent of the OpenAI Agents SDK that finds tools and pays for them.

Usage: python with_openai_agents.py MODEL TASK
"""

import asyncio
import os
import sys

from agents import Agent, Model, Runner
from agents.mcp import MCPServerStdio

import toolbooth


async def run(model: Model | str, task: str) -> str:
    registry = MCPServerStdio(
        {"command": toolbooth.program(), "args": ["mcp"], "env": dict(os.environ)},
        # A first payment waits for the chain, which takes longer than the default of 5 seconds.
        client_session_timeout_seconds=300,
    )
    async with registry:
        instructions = "Search the registry for a tool, describe it, and then call it."
        agent = Agent(name="buyer", instructions=instructions, model=model, mcp_servers=[registry])
        return str((await Runner.run(agent, task)).final_output)


if __name__ == "__main__":
    print(asyncio.run(run(sys.argv[1], sys.argv[2])))
