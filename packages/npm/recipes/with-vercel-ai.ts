// An agent of the Vercel AI SDK that finds tools and pays for them.

import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { type LanguageModel, type ToolSet, generateText, stepCountIs } from "ai";
import { bridgeCommand } from "toolbooth";

export async function run(model: LanguageModel, task: string): Promise<string> {
  const registry = await createMCPClient({ transport: new StdioTransport(bridgeCommand()) });
  try {
    const { text } = await generateText({
      model,
      system: "Search the registry for a tool, describe it, and then call it.",
      prompt: task,
      // The two packages may have their own copies of the types that they share.
      tools: (await registry.tools()) as ToolSet,
      stopWhen: stepCountIs(10),
    });
    return text;
  } finally {
    await registry.close();
  }
}
