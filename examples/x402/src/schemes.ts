// Toolbooth's two payments, as schemes for the official x402 client.

import { randomBytes } from "node:crypto";

import type { KeyringPair } from "@polkadot/keyring/types";
import { bnToU8a, hexToU8a, stringToU8a, u8aConcat, u8aToHex } from "@polkadot/util";
import { keccakAsU8a, sr25519PairFromSeed, sr25519Sign } from "@polkadot/util-crypto";
import type { PaymentRequirements, SchemeClientHooks, SchemeNetworkClient } from "@x402/core/types";

import type { Contract } from "../../dapp/src/contract.js";
import { idBytes, pay } from "../../dapp/src/registry.js";

/** What the payer means to pay for. A gateway's word counts for none of it. */
export interface Target {
  /** The chain's genesis hash. */
  genesis: string;
  contract: Contract;
  /** The tool's id. */
  tool: string;
}

/** The price and revision that a gateway asks for, once it is clear that they are the target's. */
function termsOf({ payTo, amount, extra }: PaymentRequirements, target: Target) {
  const { tool, revision } = extra;
  if (payTo !== target.contract.address.toLowerCase() || tool !== target.tool) {
    throw new Error("the gateway asks to be paid for another tool or contract");
  }
  if (typeof revision !== "number" || !/^\d+$/.test(amount)) {
    throw new Error("the gateway names no revision or no price");
  }
  return { id: target.tool, revision, price: BigInt(amount) };
}

/** What a voucher adds for one call: the function's own price, if the gateway names a lower one. */
function voucherPrice({ amount, extra }: PaymentRequirements): bigint {
  return lowered(BigInt(amount), extra.price);
}

/** A gateway's word can lower a price, and never raise it. */
function lowered(price: bigint, said: unknown): bigint {
  return typeof said === "string" && /^\d+$/.test(said) && BigInt(said) < price ? BigInt(said) : price;
}

/** `exact`: a transaction for each call. */
export class DirectScheme implements SchemeNetworkClient {
  readonly scheme = "exact";
  /** Payments whose calls failed. Each is still good for one. */
  private readonly unspent: Record<string, unknown>[] = [];

  readonly schemeHooks: SchemeClientHooks = {
    onPaymentResponse: ({ paymentPayload, settleResponse }) => {
      if (settleResponse?.success === false) this.unspent.push(paymentPayload.payload);
      return Promise.resolve();
    },
  };

  constructor(
    private readonly target: Target,
    private readonly payer: KeyringPair,
  ) {}

  async createPaymentPayload(x402Version: number, requirements: PaymentRequirements) {
    const terms = termsOf(requirements, this.target);
    const kept = this.unspent.pop();
    if (kept) return { x402Version, payload: kept };

    const { block, sequence, secret } = await pay(this.target.contract, this.payer, terms);
    return { x402Version, payload: { block, sequence: Number(sequence), secret: u8aToHex(secret) } };
  }
}

/** `batch-settlement`: one deposit, then a voucher for each call. */
export class ChannelScheme implements SchemeNetworkClient {
  readonly scheme = "batch-settlement";
  /** The calls that were charged or may yet be, and their price. */
  private readonly owed = { amount: 0n, calls: 0 };
  /** The highest amount signed. After a price cut, a lower one would not replace its voucher. */
  private signed = 0n;

  readonly schemeHooks: SchemeClientHooks = {
    onPaymentResponse: ({ requirements, settleResponse }) => {
      const price = voucherPrice(requirements);
      if (settleResponse?.success === false) {
        this.owed.amount -= price;
        this.owed.calls -= 1;
      } else {
        // A metered call may have been charged less.
        this.owed.amount -= price - lowered(price, settleResponse?.amount);
      }
      return Promise.resolve();
    },
  };

  private constructor(
    private readonly target: Target,
    private readonly session: ReturnType<typeof sr25519PairFromSeed>,
    /** The channel's id. */
    readonly channel: number,
  ) {}

  /** Opens a channel with `deposit` atto-tokens, if the tool is still at `revision`. */
  static async open(target: Target, payer: KeyringPair, revision: number, deposit: bigint) {
    const session = sr25519PairFromSeed(randomBytes(32));
    const args = [idBytes(target.tool), revision, u8aToHex(session.publicKey)];
    const { event } = await target.contract.send(payer, "open_channel", args, deposit);
    const { channelOpened } = event as { channelOpened: { channel: number } };
    return new ChannelScheme(target, session, channelOpened.channel);
  }

  createPaymentPayload(x402Version: number, requirements: PaymentRequirements) {
    const { target, session, channel } = this;
    const { revision } = termsOf(requirements, target);
    this.owed.amount += voucherPrice(requirements);
    if (this.owed.amount > this.signed) this.signed = this.owed.amount;
    const [amount, calls] = [this.signed, (this.owed.calls += 1)];
    const secret = randomBytes(32);

    const message = u8aConcat(
      stringToU8a("toolbooth/voucher/v1"),
      hexToU8a(target.genesis),
      hexToU8a(target.contract.address),
      bnToU8a(channel, { bitLength: 64 }),
      bnToU8a(revision, { bitLength: 32 }),
      bnToU8a(amount, { bitLength: 128 }),
      bnToU8a(calls, { bitLength: 64 }),
      keccakAsU8a(secret),
    );
    const signature = u8aToHex(sr25519Sign(message, session));
    const voucher = { channel, revision, amount: amount.toString(), calls, signature };
    return Promise.resolve({ x402Version, payload: { ...voucher, secret: u8aToHex(secret) } });
  }
}
