// The official MCP client, on the stdio server that the arguments name, or at a URL with a token.
//
// It prints what the server offers. Then each line of input is a call, with the user's `answer` to
// any question, and each line of output is its result, with the `questions` that were asked. A call
// with a `timeout` is cancelled after that many milliseconds, and one that is `watched` gets `progress`.

import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, type ElicitResult, McpError, type Progress } from "@modelcontextprotocol/sdk/types.js";

interface Call {
  name: string;
  arguments: Record<string, unknown>;
  answer?: ElicitResult;
  timeout?: number;
  watched?: boolean;
}

const TIMEOUT_MS = 120_000;

const [mode, command = "", ...args] = process.argv.slice(2);
const canAsk = mode === "elicitation";
const client = new Client(
  { name: "interop", version: "1.0.0" },
  { capabilities: canAsk ? { elicitation: {} } : {} },
);

// Anything on the server's standard output that is not MCP ends up here.
client.onerror = (error) => {
  console.error(error);
  process.exit(1);
};

let call: Call | undefined;
const questions: string[] = [];
if (canAsk) {
  client.setRequestHandler(ElicitRequestSchema, (request) => {
    questions.push(request.params.message);
    return call?.answer ?? { action: "cancel" };
  });
}

function refusal(error: unknown) {
  if (error instanceof McpError) return { code: error.code };
  throw error;
}

const env = process.env as Record<string, string>;
const requestInit = { headers: { authorization: `Bearer ${args[0] ?? ""}` } };
const transport = command.startsWith("http://")
  ? new StreamableHTTPClientTransport(new URL(command), { requestInit })
  : new StdioClientTransport({ command, args, env });
await client.connect(transport, { timeout: TIMEOUT_MS });
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools, instructions: client.getInstructions() }));

for await (const line of createInterface({ input: process.stdin })) {
  call = JSON.parse(line) as Call;
  const params = { name: call.name, arguments: call.arguments };
  const progress: Progress[] = [];
  const watch = { onprogress: (update: Progress) => progress.push(update) };
  const options = { timeout: call.timeout ?? TIMEOUT_MS, ...(call.watched ? watch : {}) };
  const result = await client.callTool(params, undefined, options).catch(refusal);
  console.log(JSON.stringify({ ...result, progress, questions: questions.splice(0) }));
}
await client.close();
