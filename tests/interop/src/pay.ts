// Lists a tool with the official client, then makes one call for each payment given.
// Usage: pay.ts URL CALL PAYMENTS, where a payment of null is none. Prints the results.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { CallToolRequest } from "@modelcontextprotocol/sdk/types.js";

const [url = "", call = "", payments = ""] = process.argv.slice(2);
const client = new Client({ name: "buyer", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

// From here on, the client holds every result against its function's output schema.
await client.listTools();
const results = [];
for (const payment of JSON.parse(payments) as unknown[]) {
  const params = JSON.parse(call) as CallToolRequest["params"];
  results.push(await client.callTool({ ...params, _meta: { "x402/payment": payment } }));
}
console.log(JSON.stringify(results));
await client.close();
