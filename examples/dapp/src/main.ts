// Alice registers a tool, Bob pays for it, and both show through the indexer.
//
// Usage: npm start [-- NODE_URL INDEXER_URL]

import { readFileSync } from "node:fs";

import { type ApiPromise, Keyring } from "@polkadot/api";
import { Abi } from "@polkadot/api-contract";

import { withChain } from "./chain.js";
import { Contract } from "./contract.js";
import { type FeedEvent, answer, feed, graphql, rest } from "./indexer.js";
import { addressOf, pay, register } from "./registry.js";

const [node = "ws://127.0.0.1:9944", indexer = "http://127.0.0.1:8080"] = process.argv.slice(2);
const METADATA = new URL("../../../contracts/registry/artifacts/registry.json", import.meta.url);

/** A quarter of a token. */
const PRICE = 250_000_000_000_000_000n;

const TOOL = `query ($id: String!) {
  tool(id: $id) {
    toolId name owner pricePerCall invalidReason functions
    payments { items { transaction payer amount treasuryShare creatorShare } }
  }
}`;

async function story(api: ApiPromise) {
  const client = rest(indexer);
  const status = answer(await client.GET("/v1/status"));
  const contract = new Contract(api, new Abi(readFileSync(METADATA, "utf8")), status.contract);
  const keyring = new Keyring({ type: "sr25519" });
  const [alice, bob] = [keyring.addFromUri("//Alice"), keyring.addFromUri("//Bob")];

  const id = await register(contract, alice, {
    // A name is unique for its owner, and this may run many times.
    name: `tide-tables-${String(status.sequence)}`,
    price: PRICE,
    wallet: addressOf(alice),
    definition: {
      tool_type: "mcp",
      endpoint: "https://tides.example/mcp",
      description: "High and low tides for any harbour",
      category: "weather",
    },
    functions: [
      {
        name: "next_high_tide",
        description: "When the tide is next at its highest",
        inputSchema: { type: "object", properties: { harbour: { type: "string" } } },
      },
    ],
  });
  const { transaction } = await pay(contract, bob, { id, revision: 1, price: PRICE });

  // Once the feed has told of an event, every query reflects it.
  const events: FeedEvent[] = [];
  for await (const event of feed(indexer, status.sequence)) {
    if (event.tool_id !== id) continue;
    events.push(event);
    if (event.kind === "paid") break;
  }
  const { tool } = await graphql<{ tool: unknown }>(indexer, TOOL, { id });
  const query = { owner: addressOf(alice) };
  const { items } = answer(await client.GET("/v1/earnings/tools", { params: { query } }));
  return { transaction, events, tool, earned: items.find((it) => it.tool_id === id)?.creator_share };
}

console.log(JSON.stringify(await withChain(node, story), null, 2));
