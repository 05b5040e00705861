// Runs the recipe with a scripted model, which searches, describes, calls and reports the answer.

import { MockLanguageModelV3 } from "ai/test";

import { run } from "../recipes/with-vercel-ai.js";

const model = new MockLanguageModelV3({
  doGenerate: ({ prompt }) => {
    const results = prompt.filter(({ role }) => role === "tool").map(({ content }) => JSON.stringify(content));
    // It knows the tool only from the search's result.
    const tool = /[0-9a-f]{8}-[0-9a-f-]{27}/.exec(results[0] ?? "")?.[0];
    const step = [
      { toolName: "search", input: { query: "repeat a text" } },
      { toolName: "describe", input: { tool } },
      { toolName: "call", input: { tool, function: "echo", arguments: { text: "tide" } } },
    ][results.length];
    const toolCallId = String(results.length);
    return Promise.resolve({
      content: [
        step
          ? { type: "tool-call", toolCallId, toolName: step.toolName, input: JSON.stringify(step.input) }
          : { type: "text", text: results.at(-1) ?? "" },
      ],
      finishReason: { unified: step ? "tool-calls" : "stop", raw: undefined },
      usage: {
        inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 0, text: 0, reasoning: 0 },
      },
      warnings: [],
    });
  },
});

console.log(await run(model, "Have a tool repeat the word tide."));
