// Sending a transaction so that it takes effect at most once.
//
// It is signed once and is mortal. Only those same bytes are ever sent again.

import { RpcError } from "@polkadot-api/raw-client";

import { Problem, sleep } from "../problem.js";
import { type Effects, effectsOf } from "./contract.js";
import { type Node, Unreachable } from "./node.js";
import { type Tagged, errorName } from "./runtime.js";

/** A signed transaction, as it is stored. */
export interface Pending {
  bytes: string;
  hash: string;
  signer: string;
  nonce: number;
  /** A finalized block from before it was signed. */
  birth: number;
  /** No block after this one can hold it. */
  last: number;
}

export interface Outcome extends Effects {
  block: number;
}

/** The transaction has had no effect, and never will. */
export class Rejected extends Problem {
  constructor(
    message: string,
    readonly paidFee = false,
  ) {
    super(message);
  }
}

/** The node no longer has the blocks that tell what became of a transaction. */
export class Pruned extends Error {}

interface Block {
  block: { header: { parentHash: string }; extrinsics: string[] };
}

interface EventRecord {
  phase: Tagged;
  event: Tagged<Tagged>;
}

/** How often the finalized state is read, in milliseconds. */
const POLL = 500;
/** The transaction pool's errors for one that is invalid, and for one whose nonce another has. */
const [INVALID, NONCE_TAKEN] = [1010, 1014];

const CAME_SECOND = "Another transaction of your account came first, so this one was dropped.";

/** Hands a new transaction to the node. */
export async function submit(node: Node, pending: Pending) {
  try {
    await node.request("author_submitExtrinsic", pending.bytes);
  } catch (error) {
    // After any other error the node may have it all the same.
    if (!(error instanceof RpcError) || ![INVALID, NONCE_TAKEN].includes(error.code)) return;
    const reason = String(error.data);
    // The connection repeats a request when it reconnects, so what has the nonce may be this very one.
    if (error.code === NONCE_TAKEN || reason.includes("outdated")) return;
    if (reason.includes("Inability to pay")) throw new Rejected("Your account has too little for the fee.");
    throw new Rejected(`The node refused the transaction: ${reason}.`);
  }
}

/** Waits until finalized blocks tell what became of it. */
export async function follow(node: Node, contract: string, pending: Pending): Promise<Outcome> {
  for (; ; await sleep(POLL)) {
    try {
      const head = await node.finalized();
      const { nonce } = await head.storage<{ nonce: number }>("System", "Account", [pending.signer]);
      const hasExpired = head.number >= pending.last;
      if (nonce > pending.nonce || hasExpired) {
        const outcome = await find(node, contract, pending, Math.min(head.number, pending.last));
        if (outcome) return outcome;
        throw new Rejected(nonce > pending.nonce ? CAME_SECOND : "The transaction expired before a block took it.");
      }
      if ((await node.request<number>("system_accountNextIndex", pending.signer)) <= pending.nonce) {
        await node.request("author_submitExtrinsic", pending.bytes);
      }
    } catch (error) {
      if (!(error instanceof Unreachable || error instanceof RpcError)) throw error;
    }
  }
}

async function find(node: Node, contract: string, pending: Pending, last: number): Promise<Outcome | undefined> {
  try {
    for (let block = pending.birth + 1; block <= last; block++) {
      const hash = await node.request<string>("chain_getBlockHash", block);
      const found = await node.request<Block | null>("chain_getBlock", hash);
      if (!found) throw new Pruned();
      const index = found.block.extrinsics.indexOf(pending.bytes);
      if (index < 0) continue;

      // A block's events are written by the runtime of its parent's state.
      const [state, parent] = await Promise.all([node.at(hash), node.at(found.block.header.parentHash)]);
      const records = await state.storage<EventRecord[]>("System", "Events", [], parent.runtime);
      const own = records.filter(({ phase }) => phase.type === "ApplyExtrinsic" && phase.value === index);
      return { block, ...outcomeOf(own, contract) };
    }
    return undefined;
  } catch (error) {
    throw error instanceof RpcError ? new Pruned() : error;
  }
}

function outcomeOf(records: EventRecord[], contract: string): Effects {
  const fields = (pallet: string, name: string) =>
    records.filter(({ event }) => event.type === pallet && event.value.type === name).map(({ event }) => event.value.value);
  const [failure] = fields("System", "ExtrinsicFailed") as { dispatch_error: Tagged }[];
  if (failure) throw new Rejected(`The chain failed the transaction with ${errorName(failure.dispatch_error)}.`, true);
  // A payout's recipient may be a contract with events of its own.
  const emitted = fields("Revive", "ContractEmitted") as { contract: string; data: Uint8Array }[];
  return effectsOf(emitted.filter((event) => event.contract === contract).map((event) => event.data));
}
