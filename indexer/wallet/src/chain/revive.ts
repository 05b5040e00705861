// pallet-revive's dry runs, and the ERC-20 calls that a registry's asset needs.

import { Bytes, Keccak256, u128 } from "@polkadot-api/substrate-bindings";
import { fromHex, mergeUint8, toHex } from "@polkadot-api/utils";

import { Problem } from "../problem.js";
import { fallbackAccount } from "./address.js";
import type { Read } from "./contract.js";
import type { State } from "./node.js";
import { type Tagged, errorName } from "./runtime.js";

export interface Weight {
  ref_time: bigint;
  proof_size: bigint;
}

export interface DryRun {
  weight: Weight;
  /** The most storage deposit held at any point, in native units. */
  deposit: bigint;
  /** The chain's error, if the call did not end. */
  failure?: string;
  reverted: boolean;
  output: Uint8Array;
}

/** The second name of each pair is that of earlier releases of the pallet. */
interface ContractResult {
  weight_required?: Weight;
  gas_required: Weight;
  max_storage_deposit?: Tagged<bigint>;
  storage_deposit: Tagged<bigint>;
  result: { success: true; value: { flags: number; data: Uint8Array } } | { success: false; value: Tagged };
}

/** The bit of a contract's return flags that undoes its changes. */
const REVERT = 1;
/** No limit on weight, and none on deposit. */
const NO_LIMITS = Uint8Array.of(0, 0);
const NOBODY = fromHex(fallbackAccount(`0x${"00".repeat(20)}`));

/** The plain methods are deprecated. The first variant of a versioned one holds the plain form. */
async function reviveApi<T>(state: State, method: string, input: Uint8Array): Promise<T> {
  const versioned = `${method}_versioned`;
  if (!state.runtime.hasApi("ReviveApi", versioned)) return state.callEncoded("ReviveApi", method, input);
  return (await state.callEncoded<Tagged<T>>("ReviveApi", versioned, mergeUint8([Uint8Array.of(0), input]))).value;
}

export async function dryRun(state: State, origin: Uint8Array, to: string, input: Uint8Array, value = 0n): Promise<DryRun> {
  const args = mergeUint8([origin, fromHex(to), u128.enc(value), NO_LIMITS, Bytes().enc(input)]);
  const { result, ...run } = await reviveApi<ContractResult>(state, "call", args);
  const held = run.max_storage_deposit ?? run.storage_deposit;
  const needs = { weight: run.weight_required ?? run.gas_required, deposit: held.type === "Charge" ? held.value : 0n };
  return result.success
    ? { ...needs, reverted: (result.value.flags & REVERT) !== 0, output: result.value.data }
    : { ...needs, failure: errorName(result.value), reverted: false, output: new Uint8Array() };
}

export async function read<T>(state: State, contract: string, { input, output }: Read<T>): Promise<T> {
  const run = await dryRun(state, NOBODY, contract, input);
  // The first byte is ink!'s `Ok`.
  if (run.reverted || run.output[0] !== 0) throw new Problem("The node cannot read the registry.");
  return output.dec(toHex(run.output.slice(1)));
}

export async function hasCode(state: State, address: string): Promise<boolean> {
  return (await reviveApi<Uint8Array>(state, "code", fromHex(address))).length > 0;
}

/** Whether what a contract sends to `address` reaches the account that it was made from. */
export async function isMapped(state: State, address: string): Promise<boolean> {
  return (await state.storage<unknown>("Revive", "OriginalAccount", [address])) !== undefined;
}

/** A call in Solidity's ABI, whose arguments are addresses and amounts. */
export function erc20(signature: string, ...words: (string | bigint)[]): Uint8Array {
  const encoded = words.map((word) => fromHex(BigInt(word).toString(16).padStart(64, "0")));
  return mergeUint8([Keccak256(new TextEncoder().encode(signature)).slice(0, 4), ...encoded]);
}
