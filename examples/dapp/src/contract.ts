// Sends messages to an ink! contract on pallet-revive, given only its metadata.

import type { ApiPromise, SubmittableResult } from "@polkadot/api";
import type { KeyringPair } from "@polkadot/keyring/types";
import type { Abi } from "@polkadot/api-contract";
import type { Bytes, Enum, Result, Struct, u32, u128 } from "@polkadot/types";
import type { DispatchError, WeightV2 } from "@polkadot/types/interfaces";
import type { Codec } from "@polkadot/types/types";
import { bnToU8a, compactStripLength, u8aConcat, u8aToHex } from "@polkadot/util";
import { keccakAsU8a } from "@polkadot/util-crypto";

/** The part of `ReviveApi.call`'s answer that matters here. */
interface DryRun extends Struct {
  readonly weightRequired: WeightV2;
  readonly maxStorageDeposit: Enum & { readonly isCharge: boolean; readonly asCharge: u128 };
  readonly result: Result<Struct & { flags: Struct & { bits: u32 }; data: Bytes }, DispatchError>;
}

/** The ERC-20 that a registry is priced in. */
export interface Asset {
  address: string;
  decimals: number;
}

interface Call {
  label: string;
  address: string;
  input: Uint8Array;
  atto: bigint;
  /** Puts what a refusal returned into words. */
  reason: (data: Uint8Array) => string;
}

/** A finalized message. */
export interface Receipt {
  block: number;
  transaction: string;
  /** The sequence number of the first event that it emitted. */
  sequence: bigint;
  /** That event, as JSON: one key, its variant. */
  event: unknown;
}

/** The bit of a contract's return flags that undoes its changes. */
const REVERT = 1;

/** State may move between the dry run and the block. What is not used is not charged. */
const withMargin = (measured: bigint) => measured + measured / 4n;

/**
 * `ContractPromise` reads a dry run's weight from a field that pallet-revive has since renamed,
 * so this encodes with the library's `Abi` and calls the pallet itself.
 */
export class Contract {
  constructor(
    private readonly api: ApiPromise,
    private readonly abi: Abi,
    readonly address: string,
    readonly asset?: Asset,
  ) {}

  /** Sends a message with at least `atto` atto-tokens, and waits until it is finalized. */
  async send(signer: KeyringPair, label: string, args: unknown[], atto = 0n): Promise<Receipt> {
    const message = this.abi.findMessage(label);
    const reason = (data: Uint8Array) => {
      const { lookupName, type } = required(message.returnType, "a return type");
      return JSON.stringify(this.abi.registry.createType(lookupName ?? type, data).toHuman());
    };
    const call = { label, address: this.address, input: compactStripLength(message.toU8a(args))[1], atto, reason };
    return this.receipt(await this.call(signer, call));
  }

  /** Sends a message that takes `amount` of the registry's currency. */
  async sendMoney(signer: KeyringPair, label: string, args: unknown[], amount: bigint) {
    if (!this.asset) return this.send(signer, label, args, amount);

    // The contract pulls an asset, so it needs an approval first, in the asset's own unit.
    const units = amount / 10n ** BigInt(18 - this.asset.decimals);
    const words = [BigInt(this.address), units].map((word) => bnToU8a(word, { bitLength: 256, isLe: false }));
    const input = u8aConcat(keccakAsU8a("approve(address,uint256)").subarray(0, 4), ...words);
    await this.call(signer, { label: "approve", address: this.asset.address, input, atto: 0n, reason: u8aToHex });
    return this.send(signer, label, args);
  }

  private async call(signer: KeyringPair, { label, address, input, atto, reason }: Call) {
    const { api } = this;

    // A transaction's value is in native units. The contract gives back what is over.
    const ratio = this.constant("revive", "nativeToEthRatio");
    const value = (atto + ratio - 1n) / ratio;

    // Only a dry run tells why a message is refused, and what limits it needs.
    const dryRun = required(api.call.reviveApi?.call, "ReviveApi.call");
    const run = await dryRun<DryRun>(signer.address, address, value, null, null, u8aToHex(input));
    if (run.result.isErr) throw new Error(`${label} failed: ${this.explain(run.result.asErr)}`);
    const { flags, data } = run.result.asOk;
    if (flags.bits.toNumber() & REVERT) {
      throw new Error(`${label} was refused: ${reason(data.toU8a(true))}`);
    }

    const weight = {
      refTime: withMargin(run.weightRequired.refTime.toBigInt()),
      proofSize: withMargin(run.weightRequired.proofSize.toBigInt()),
    };
    const held = run.maxStorageDeposit;
    const deposit = withMargin(held.isCharge ? held.asCharge.toBigInt() : 0n);
    const call = required(api.tx.revive?.call, "Revive.call");
    const transaction = call(address, value, weight, deposit, u8aToHex(input));

    const result = await new Promise<SubmittableResult>((resolve, reject) => {
      const watch = (update: SubmittableResult) => {
        if (update.isError) reject(new Error(`${label} was dropped: ${update.status.type}`));
        if (update.isFinalized) resolve(update);
      };
      transaction.signAndSend(signer, { nonce: -1 }, watch).catch(reject);
    });
    if (result.dispatchError) {
      throw new Error(`${label} failed: ${this.explain(result.dispatchError)}`);
    }
    return result;
  }

  private async receipt(result: SubmittableResult): Promise<Receipt> {
    // A payout's recipient may be a contract with events of its own.
    const emitted = result.filterRecords("revive", "ContractEmitted");
    const ours = emitted.find(({ event }) => event.data[0]?.eq(this.address));
    const [sequence, , , event] = this.abi.decodeEvent(required(ours, "an event")).args;
    const header = await this.api.rpc.chain.getHeader(result.status.asFinalized);
    return {
      block: header.number.toNumber(),
      transaction: result.txHash.toHex(),
      sequence: toBigInt(required(sequence, "a sequence number")),
      event: event?.toJSON(),
    };
  }

  private constant(pallet: string, name: string): bigint {
    return toBigInt(required(this.api.consts[pallet]?.[name], name));
  }

  private explain(error: DispatchError): string {
    return error.isModule ? this.api.registry.findMetaError(error.asModule).name : error.toString();
  }
}

function toBigInt(number: Codec): bigint {
  return BigInt(number.toString());
}

export function required<T>(value: T | null | undefined, what: string): T {
  if (value === undefined || value === null) throw new Error(`expected ${what} from the chain`);
  return value;
}
