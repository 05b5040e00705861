// The registry's messages, as docs/reference/contract.md specifies them.

import { randomBytes, randomUUID } from "node:crypto";
import { deflateSync } from "node:zlib";

import type { KeyringPair } from "@polkadot/keyring/types";
import { stringToHex, u8aToHex } from "@polkadot/util";
import { keccakAsHex } from "@polkadot/util-crypto";
import { canonicalize } from "json-canonicalize";

import type { Contract, Receipt } from "./contract.js";

/** An MCP `Tool` object. */
export interface ToolFunction {
  name: string;
  description?: string;
  inputSchema: object;
}

export interface NewTool {
  name: string;
  /** Atto-tokens for one call. */
  price: bigint;
  /** Where the creator's share goes. */
  wallet: string;
  definition: { tool_type: string; endpoint: string; description: string; category: string };
  functions: ToolFunction[];
}

/** The most bytes that one `upload` takes. */
const PART_BYTES = 12 * 1024;

/** The address by which contracts know an sr25519 account. */
export function addressOf(account: KeyringPair): string {
  return `0x${keccakAsHex(account.publicKey).slice(-40)}`;
}

/** Registers `tool`, at revision 1, and returns its id. */
export async function register(contract: Contract, owner: KeyringPair, tool: NewTool) {
  const id = randomUUID();
  const listing = {
    name: tool.name,
    definition: stringToHex(canonicalize(tool.definition)),
    manifest: await upload(contract, owner, tool.functions),
  };
  const { price, wallet } = tool;
  const registration = { id: idBytes(id), price, wallet, operator: null, status: "Active", listing };
  await contract.send(owner, "register", [[registration]]);
  return id;
}

/** Pays for one call. Showing `secret` later proves that the payment is the payer's. */
export async function pay(
  contract: Contract,
  payer: KeyringPair,
  tool: { id: string; revision: number; price: bigint },
): Promise<Receipt & { secret: Uint8Array }> {
  const secret = randomBytes(32);
  const args = [idBytes(tool.id), tool.revision, keccakAsHex(secret)];
  return { ...(await contract.sendMoney(payer, "pay", args, tool.price)), secret };
}

/** Functions are too large for contract state: they go in events, and a manifest points there. */
async function upload(contract: Contract, owner: KeyringPair, functions: ToolFunction[]) {
  if (functions.length === 0) return null;
  const json = Buffer.from(canonicalize(functions));
  const compressed = deflateSync(json);
  const parts = [];
  for (let start = 0; start < compressed.length; start += PART_BYTES) {
    const data = u8aToHex(compressed.subarray(start, start + PART_BYTES));
    const { block, sequence } = await contract.send(owner, "upload", [data]);
    parts.push({ block, sequence });
  }
  return { hash: keccakAsHex(json), parts };
}

/** A tool's id as the contract takes it. */
export function idBytes(uuid: string): string {
  return `0x${uuid.replaceAll("-", "")}`;
}
