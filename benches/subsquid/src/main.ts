// Indexes the registry with Subsquid over RPC alone, up to a block, and exits.
//
// Usage: node build/main.js NODE_URL CONTRACT DATABASE_URL LAST_BLOCK

import { SubstrateBatchProcessor } from "@subsquid/substrate-processor";
import { PrometheusServer } from "@subsquid/util-internal-processor-tools";

import { decode } from "./events.js";
import { database, save } from "./store.js";

const [node, contract, databaseUrl, lastBlock] = process.argv.slice(2);
if (!node || !contract || !databaseUrl || !lastBlock) {
  throw new Error("expected NODE_URL CONTRACT DATABASE_URL LAST_BLOCK");
}

// It would serve metrics on every interface, and has no setting against that.
PrometheusServer.prototype.serve = () =>
  Promise.resolve({ port: 0, close: () => Promise.resolve() });

new SubstrateBatchProcessor()
  .setRpcEndpoint({ url: node })
  .setBlockRange({ from: 0, to: Number(lastBlock) })
  .addEvent({ name: ["Revive.ContractEmitted"] })
  .setFields({ event: { args: true } })
  .run(database(databaseUrl), async ({ blocks, store }) => {
    const log = blocks.flatMap(({ header, events }) =>
      events
        .map((event) => event.args as { contract: string; data: string })
        .filter((args) => args.contract === contract)
        .map((args) => decode(header.height, args.data)),
    );
    await save(store, log);
  });
