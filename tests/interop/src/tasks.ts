// Calls a function with the official task client of MCP 2025-11-25, once for each payment given.
// Usage: tasks.ts URL CALL PAYMENTS, where a payment of null is none. Prints how each call ended.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { CallToolRequest } from "@modelcontextprotocol/sdk/types.js";

const [url = "", call = "", payments = ""] = process.argv.slice(2);
const client = new Client({ name: "buyer", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

// The list tells the client which functions to call as tasks.
await client.listTools();
const endings = [];
for (const payment of JSON.parse(payments) as unknown[]) {
  const params = { ...(JSON.parse(call) as CallToolRequest["params"]), _meta: { "x402/payment": payment } };
  let task;
  for await (const message of client.experimental.tasks.callToolStream(params)) {
    if (message.type === "taskCreated") task = message.task.taskId;
    if (message.type === "result") endings.push({ task, result: message.result });
    if (message.type === "error") endings.push({ task, code: message.error.code, data: message.error.data });
  }
}
console.log(JSON.stringify(endings));
await client.close();
