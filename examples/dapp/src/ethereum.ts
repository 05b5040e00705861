// An Ethereum key pays for a tool, and finds its payment by the hash that its wallet knows.
//
// Usage: npm run ethereum -- TOOL [NODE_URL INDEXER_URL]

import { readFileSync } from "node:fs";
import { randomBytes } from "node:crypto";

import { type ApiPromise, Keyring } from "@polkadot/api";
import { Abi } from "@polkadot/api-contract";
import { compactStripLength } from "@polkadot/util";
import { type Hex, keccak256, parseEther, toHex } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";

import { withChain } from "./chain.js";
import { required } from "./contract.js";
import { answer, feed, rest } from "./indexer.js";
import { idBytes } from "./registry.js";

const [id = "", node = "ws://127.0.0.1:9944", indexer = "http://127.0.0.1:8080"] = process.argv.slice(2);
const METADATA = new URL("../../../contracts/registry/artifacts/registry.json", import.meta.url);
/** The most that the transaction may cost. What it does not use comes back. */
const MOST_FEE = parseEther("1");

/** Has Alice give `atto` to an Ethereum address, whose account is that address and twelve 0xee. */
async function fund(api: ApiPromise, address: Hex, atto: bigint) {
  const ratio = BigInt(String(api.consts.revive?.nativeToEthRatio));
  const transfer = required(api.tx.balances?.transferKeepAlive, "a transfer");
  const alice = new Keyring({ type: "sr25519" }).addFromUri("//Alice");
  await new Promise<void>((resolve, reject) => {
    const sent = transfer(`${address}${"ee".repeat(12)}`, atto / ratio);
    sent.signAndSend(alice, ({ isFinalized }) => { if (isFinalized) resolve(); }).catch(reject);
  });
}

async function story(api: ApiPromise) {
  const client = rest(indexer);
  const status = answer(await client.GET("/v1/status"));
  const tool = answer(await client.GET("/v1/tools/{id}", { params: { path: { id } } }));
  const [account, value] = [privateKeyToAccount(generatePrivateKey()), BigInt(tool.price_per_call)];
  await fund(api, account.address, value + 2n * MOST_FEE);

  // The call's data is the same SCALE as any other caller's.
  const pay = new Abi(readFileSync(METADATA, "utf8")).findMessage("pay");
  const [, data] = compactStripLength(pay.toU8a([idBytes(id), tool.revision, keccak256(randomBytes(32))]));
  const gasPrice = BigInt(String(await required(api.call.reviveApi?.gasPrice, "a gas price")()));
  const chainId = Number(String(api.consts.revive?.chainId));
  const call = { to: status.contract as Hex, value, data: toHex(data) };
  const signed = await account.signTransaction({ ...call, chainId, nonce: 0, gasPrice, gas: MOST_FEE / gasPrice });
  // This is what an Ethereum RPC server does with `eth_sendRawTransaction`.
  await required(api.tx.revive?.ethTransact, "Revive.eth_transact")(signed).send();

  for await (const event of feed(indexer, status.sequence)) {
    if (event.kind === "paid" && event.tool_id === id) break;
  }
  const transaction = keccak256(signed);
  const { items } = answer(await client.GET("/v1/payments", { params: { query: { transaction } } }));
  return { payer: account.address.toLowerCase(), transaction, payments: items };
}

console.log(JSON.stringify(await withChain(node, story), null, 2));
