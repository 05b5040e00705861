"""Runs a recipe with a scripted model, which searches, describes, calls and reports the answer.

Usage: scripted.py openai|langchain
"""

import asyncio
import re
import sys

TASK = "Have a tool repeat the word tide."


def next_call(results: list[str], key: str) -> tuple[str, dict[str, object]] | None:
    """What the model does after these results. It knows the tool only from the search's."""
    if not results:
        return "search", {"query": "repeat a text"}
    [tool, *_] = re.findall(r"[0-9a-f]{8}-[0-9a-f-]{27}", results[0])
    steps: list[tuple[str, dict[str, object]]] = [
        ("describe", {key: tool}),
        ("call", {key: tool, "function": "echo", "arguments": {"text": "tide"}}),
    ]
    return dict(enumerate(steps, 1)).get(len(results))


async def openai() -> str:
    from agents import set_tracing_disabled
    from agents.testing import (
        ModelCall,
        ModelStep,
        ScriptedModel,
        assistant_message,
        function_call,
    )
    from with_openai_agents import run

    def respond(call: ModelCall) -> list[object]:
        results = [str(item["output"]) for item in call.input if "output" in item]
        step = next_call(results, "tool")
        if step is None:
            return [assistant_message(results[-1])]
        return [function_call(*step, call_id=str(len(results)))]

    set_tracing_disabled(True)
    return await run(ScriptedModel([ModelStep.respond(respond)] * 4), TASK)


async def langchain() -> str:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from with_langchain import run

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "scripted"

        def bind_tools(self, *_: object, **__: object) -> "Scripted":
            return self

        def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
            results = [message.text for message in messages if message.type == "tool"]
            step = next_call(results, "tool_id")
            calls = [{"name": step[0], "args": step[1], "id": str(len(results))}] if step else []
            message = AIMessage("" if step else results[-1], tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return await run(Scripted(), TASK)


print(asyncio.run({"openai": openai, "langchain": langchain}[sys.argv[1]]()))
