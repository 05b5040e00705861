// From what a transaction is to do, through dry runs, to its calls and what they need.

import { divideUp, larger, sum } from "../amount.js";
import { Problem } from "../problem.js";
import { type Asset, type Message, reads } from "./contract.js";
import type { State } from "./node.js";
import { assetId } from "./pool.js";
import { Refusal } from "./refusals.js";
import { type DryRun, type Weight, dryRun, erc20, hasCode, read } from "./revive.js";

export type Step =
  | Message
  /** Sends this many atto-tokens of the chain's token to an SS58 account. */
  | { to: string; tokens: bigint }
  /** Maps an SS58 account, so that contracts can be called by it and pay it. */
  | { map: string };

export interface Deployment {
  contract: string;
  asset: Asset | undefined;
}

export interface Rehearsal {
  calls: Uint8Array[];
  /** The native units that it sends. */
  value: bigint;
  /** The native units that it locks for storage, or spends on opening a payee's account. */
  deposit: bigint;
  /** The native units that it needs at once for that, which an approval can make more. */
  held: bigint;
  /** What it takes of the asset, with 18 decimals. */
  pulled: bigint;
  /** Whether it needs the signer to hold an existential deposit. */
  needsAccount: boolean;
}

/** The chain's errors that mean that the contract accepted a message, and the signer lacks the token. */
const LACKS_DEPOSIT = ["StorageDepositNotEnoughFunds", "StorageRefundLocked"];
/** The signer cannot afford the value that a message brings. */
const LACKS_VALUE = "TransferFailed";
/** Taking an asset weighs at most this many plain transfers of it. */
const PULL_IN_TRANSFERS = 3n;

const weight = (ref_time: bigint, kibibytes: bigint): Weight => ({ ref_time, proof_size: kibibytes * 1024n });
/** What a payout can use on chain, whatever it used in the dry run, and storing one that fails. */
const PAYOUT = { contract: weight(2_000_000_000n, 64n), precompile: weight(1_000_000_000n, 16n), erc20: weight(5_000_000_000n, 128n) };
const CREDIT = weight(500_000_000n, 12n);

/** State may move between the dry run and the block. What is not used is not charged. */
const withMargin = (measured: bigint) => measured + measured / 4n;

/** Throws what the contract would refuse `steps` with. Too little money is for the caller to find. */
export async function rehearse(state: State, deployment: Deployment, signer: Uint8Array, steps: Step[]): Promise<Rehearsal> {
  const { runtime } = state;
  const none = { value: 0n, deposit: 0n, held: 0n, pulled: 0n, needsAccount: false };
  const one = async (step: Step): Promise<Rehearsal> => {
    if ("input" in step) return rehearseMessage(state, deployment, signer, step);
    if ("map" in step) {
      // Where accounts are mapped as they are created, `map_account` does nothing.
      const isAutomatic = runtime.hasCall("Revive", "batch_map_accounts");
      return { ...none, calls: [isAutomatic ? runtime.call("Revive", "batch_map_accounts", [step.map]) : runtime.call("Revive", "map_account")] };
    }
    const value = divideUp(step.tokens, runtime.ratio);
    const transfer = runtime.call("Balances", "transfer_keep_alive", { type: "Id", value: step.to }, value);
    return { ...none, calls: [transfer], value, needsAccount: true };
  };
  const all = await Promise.all(steps.map(one));
  const total = (key: "value" | "deposit" | "held" | "pulled") => sum(all.map((it) => it[key]));
  return {
    calls: all.flatMap((it) => it.calls),
    value: total("value"),
    deposit: total("deposit"),
    held: total("held"),
    pulled: total("pulled"),
    needsAccount: all.some((it) => it.needsAccount),
  };
}

async function rehearseMessage(state: State, deployment: Deployment, signer: Uint8Array, message: Message): Promise<Rehearsal> {
  const { runtime } = state;
  const { contract, asset } = deployment;
  const { input, amount = 0n } = message;
  const [value, pulled] = asset ? [0n, amount] : [divideUp(amount, runtime.ratio), 0n];

  const run = await dryRun(state, signer, contract, input, value);
  if (run.failure && ![...LACKS_DEPOSIT, LACKS_VALUE].includes(run.failure)) {
    throw new Problem(`The chain would fail this transaction with ${run.failure}.`);
  }
  // A dry run cannot follow an approval, so one that takes an asset ends there.
  const refusal = run.reverted && new Refusal(run.output);
  if (refusal && !(pulled > 0n && refusal.variant === "AssetRefused")) throw refusal;

  const room = await roomForPayouts(state, deployment, message.pays);
  const limited = (to: string, data: Uint8Array, { weight, deposit }: DryRun, more: Weight[]) => {
    const limit = (part: keyof Weight) => withMargin(sum([weight, ...more].map((it) => it[part])));
    // A payment may find a recipient gone, and have to open its account or credit it.
    const additions = runtime.constant("Balances", "ExistentialDeposit") * BigInt(2 + more.length);
    const limits = [{ ref_time: limit("ref_time"), proof_size: limit("proof_size") }, withMargin(deposit) + additions];
    return runtime.call("Revive", "call", to, value, ...limits, data);
  };
  const { deposit } = run;
  if (!asset || pulled === 0n) {
    const needsAccount = deposit > 0n || run.failure !== undefined;
    return { calls: [limited(contract, input, run, room)], value, deposit, held: deposit, pulled, needsAccount };
  }

  const assetCall = (name: string) => erc20(`${name}(address,uint256)`, contract, pulled / asset.unit);
  const [approval, transfer] = await Promise.all([
    dryRun(state, signer, asset.address, assetCall("approve")),
    dryRun(state, signer, asset.address, assetCall("transfer")),
  ]);
  const pull = Array.from({ length: Number(PULL_IN_TRANSFERS) }, () => transfer.weight);
  const calls = [limited(asset.address, assetCall("approve"), approval, []), limited(contract, input, run, [...room, ...pull])];
  // The approval's deposit is back before storage is charged, and then also covers a credit.
  const approving = assetId(asset) === undefined ? approval.deposit : runtime.constant("Assets", "ApprovalDeposit");
  return { calls, value, deposit, held: larger(approving, deposit), pulled, needsAccount: true };
}

/** Without this room a recipient's code could make the transaction fail, at its signer's cost. */
async function roomForPayouts(state: State, { contract, asset }: Deployment, wallets?: string[]): Promise<Weight[]> {
  if (!wallets) return [];
  const { treasury } = await read(state, contract, reads.info());
  const room = async (recipient: string) => {
    if (asset) return [assetId(asset) === undefined ? PAYOUT.erc20 : PAYOUT.precompile, CREDIT];
    return (await hasCode(state, recipient)) ? [PAYOUT.contract, CREDIT] : [];
  };
  return (await Promise.all([...wallets, treasury].map(room))).flat();
}
