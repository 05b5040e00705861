// What is encoded through one runtime version's metadata.

import { getDynamicBuilder, getLookupFn } from "@polkadot-api/metadata-builders";
import { type Codec, compactNumber, decAnyMetadata, unifyMetadata } from "@polkadot-api/substrate-bindings";
import { mergeUint8 } from "@polkadot-api/utils";

import { Problem } from "../problem.js";

export interface RuntimeVersion {
  specVersion: number;
  transactionVersion: number;
}

/** An enum's value, as the library decodes it. */
export interface Tagged<T = unknown> {
  type: string;
  value: T;
}

export class Runtime {
  readonly metadata;
  readonly lookup;
  readonly codecs;
  /** Atto-tokens in one native unit. */
  readonly ratio;

  constructor(
    readonly version: RuntimeVersion,
    readonly encodedMetadata: Uint8Array,
  ) {
    this.metadata = unifyMetadata(decAnyMetadata(encodedMetadata));
    this.lookup = getLookupFn(this.metadata);
    this.codecs = getDynamicBuilder(this.lookup);
    this.ratio = this.constant("Revive", "NativeToEthRatio");
  }

  pallet(name: string) {
    return this.metadata.pallets.find((pallet) => pallet.name === name);
  }

  /** A constant that is a number. */
  constant(pallet: string, name: string): bigint {
    const constant = this.pallet(pallet)?.constants.find((it) => it.name === name);
    if (!constant) throw new Problem(`This page cannot use this chain, which has no ${pallet}.${name}.`);
    return BigInt(this.codecs.buildDefinition(constant.type).dec(constant.value) as number | bigint);
  }

  hasApi(api: string, method: string): boolean {
    return this.metadata.apis.some((it) => it.name === api && it.methods.some(({ name }) => name === method));
  }

  hasCall(pallet: string, name: string): boolean {
    const calls = this.pallet(pallet)?.calls;
    const variants = calls && this.lookup(calls.type);
    return variants?.type === "enum" && name in variants.value;
  }

  /** A call. Its arguments go by position, since their names differ between releases. */
  call(pallet: string, name: string, ...args: unknown[]): Uint8Array {
    const { location, codec } = this.codecs.buildCall(pallet, name);
    const fields = Object.values((codec as { inner?: Record<string, Codec<unknown>> }).inner ?? {});
    return mergeUint8([Uint8Array.from(location), ...fields.map((field, at) => field.enc(args[at]))]);
  }

  /** One call that makes all of `calls`, or none. */
  batch(calls: Uint8Array[]): Uint8Array {
    if (calls.length === 1) return mergeUint8(calls);
    const { location } = this.codecs.buildCall("Utility", "batch_all");
    return mergeUint8([Uint8Array.from(location), compactNumber.enc(calls.length), ...calls]);
  }
}

/** The innermost name of a `DispatchError`, such as `ContractReverted`. */
export function errorName({ type, value }: Tagged): string {
  return typeof value === "object" && value !== null && "type" in value ? errorName(value as Tagged) : type;
}
