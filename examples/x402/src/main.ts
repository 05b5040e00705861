// Bob calls a function with each set of arguments, and the official x402 client pays.
//
// Usage: npm start -- --contract ADDRESS --tool ID --max-price ATTO [OPTIONS] URL ARGUMENTS...

import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { type ApiPromise, Keyring } from "@polkadot/api";
import { Abi } from "@polkadot/api-contract";
import { decodePaymentResponseHeader } from "@x402/fetch";

import { withChain } from "../../dapp/src/chain.js";
import { Contract } from "../../dapp/src/contract.js";
import { payingFetch } from "./fetch.js";
import { ChannelScheme, ChequeScheme, DirectScheme, type Target } from "./schemes.js";

const METADATA = new URL("../../../contracts/registry/artifacts/registry.json", import.meta.url);

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    node: { type: "string", default: "ws://127.0.0.1:9944" },
    contract: { type: "string" },
    tool: { type: "string" },
    revision: { type: "string", default: "1" },
    "max-price": { type: "string" },
    deposit: { type: "string" },
    bond: { type: "string" },
    asset: { type: "string" },
    decimals: { type: "string", default: "6" },
  },
});

function given(name: string, value: string | undefined): string {
  if (value === undefined) throw new Error(`${name} is missing: see README.md`);
  return value;
}

async function chooseScheme(target: Target) {
  const bob = new Keyring({ type: "sr25519" }).addFromUri("//Bob");
  if (options.bond) {
    const [deposit, bond] = [BigInt(given("--deposit", options.deposit)), BigInt(options.bond)];
    return ChequeScheme.open(target, bob, deposit - bond, bond);
  }
  return options.deposit
    ? ChannelScheme.open(target, bob, Number(options.revision), BigInt(options.deposit))
    : new DirectScheme(target, bob);
}

async function story(api: ApiPromise) {
  const [url, bodies] = [given("the function's URL", positionals[0]), positionals.slice(1)];
  const maxPrice = BigInt(given("--max-price", options["max-price"]));
  const abi = new Abi(readFileSync(METADATA, "utf8"));
  const asset = options.asset ? { address: options.asset, decimals: Number(options.decimals) } : undefined;
  const target = {
    genesis: api.genesisHash.toHex(),
    contract: new Contract(api, abi, given("--contract", options.contract), asset),
    tool: given("--tool", options.tool),
  };
  const scheme = await chooseScheme(target);
  const fetchAndPay = payingFetch(scheme, target, maxPrice);

  const calls = [];
  for (const body of bodies) {
    const headers = { "content-type": "application/json" };
    const response = await fetchAndPay(url, { method: "POST", headers, body });
    const receipt = response.headers.get("payment-response");
    const settlement = receipt === null ? null : decodePaymentResponseHeader(receipt);
    calls.push({ status: response.status, settlement, body: await response.json() });
  }
  return {
    channel: scheme instanceof ChannelScheme ? scheme.channel : null,
    chequebook: scheme instanceof ChequeScheme ? scheme.chequebook : null,
    calls,
  };
}

console.log(JSON.stringify(await withChain(options.node, story), null, 2));
