// Toolbooth's three payments, as schemes for the official x402 client.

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

/** How x402 names the currency of the target's registry. */
export function currencyOf({ contract }: Target): string {
  return contract.asset?.address.toLowerCase() ?? "native";
}

/** The atto-tokens in one of x402's units, which is the smallest of the target's currency. */
export function unitOf({ contract }: Target): bigint {
  return 10n ** BigInt(18 - (contract.asset?.decimals ?? 18));
}

/** The price and revision that a gateway asks for, once it is clear that they are the target's. */
function termsOf({ payTo, asset, amount, extra }: PaymentRequirements, target: Target) {
  const { tool, revision } = extra;
  if (payTo !== target.contract.address.toLowerCase() || tool !== target.tool) {
    throw new Error("the gateway asks to be paid for another tool or contract");
  }
  if (asset !== currencyOf(target)) throw new Error("the gateway asks for another currency");
  if (typeof revision !== "number" || !/^\d+$/.test(amount)) {
    throw new Error("the gateway names no revision or no price");
  }
  return { id: target.tool, revision, price: BigInt(amount) * unitOf(target) };
}

/** What a voucher adds for one call, in x402's units: the function's own price, if that is lower. */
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

type SessionKey = ReturnType<typeof sr25519PairFromSeed>;

/** What a channel and a chequebook share: one deposit, then a signed running total for each call. */
abstract class RunningTotalScheme implements SchemeNetworkClient {
  abstract readonly scheme: string;
  /** The calls that were charged or may yet be, and their price with 18 decimals, as it is signed. */
  private readonly owed = { amount: 0n, calls: 0 };
  /** The highest amount signed. After a price cut, a lower one would not replace its voucher. */
  private signed = 0n;

  readonly schemeHooks: SchemeClientHooks = {
    onPaymentResponse: ({ requirements, settleResponse }) => {
      const [price, unit] = [voucherPrice(requirements), unitOf(this.target)];
      if (settleResponse?.success === false) {
        this.owed.amount -= price * unit;
        this.owed.calls -= 1;
      } else {
        // A metered call may have been charged less.
        this.owed.amount -= (price - lowered(price, settleResponse?.amount)) * unit;
      }
      return Promise.resolve();
    },
  };

  protected constructor(
    private readonly target: Target,
    private readonly session: SessionKey,
    /** The most that may ever be signed. */
    private readonly balance: bigint,
  ) {}

  /** The domain tag, and what is signed between the contract's address and the revision. */
  protected abstract account(target: Target): { tag: string; bytes: Uint8Array; fields: object };

  createPaymentPayload(x402Version: number, requirements: PaymentRequirements) {
    const { target, session } = this;
    const { revision } = termsOf(requirements, target);
    const total = this.owed.amount + voucherPrice(requirements) * unitOf(target);
    // A cheque beyond the balance could bounce, and forfeit the bond.
    if (total > this.balance) throw new Error("the deposit is used up");
    this.owed.amount = total;
    if (total > this.signed) this.signed = total;
    const [amount, calls] = [this.signed, (this.owed.calls += 1)];
    const secret = randomBytes(32);

    const { tag, bytes, fields } = this.account(target);
    const message = u8aConcat(
      stringToU8a(tag),
      hexToU8a(target.genesis),
      hexToU8a(target.contract.address),
      bytes,
      bnToU8a(revision, { bitLength: 32 }),
      bnToU8a(amount, { bitLength: 128 }),
      bnToU8a(calls, { bitLength: 64 }),
      keccakAsU8a(secret),
    );
    const signature = u8aToHex(sr25519Sign(message, session));
    const signed = { ...fields, revision, amount: amount.toString(), calls, signature };
    return Promise.resolve({ x402Version, payload: { ...signed, secret: u8aToHex(secret) } });
  }
}

/** `batch-settlement`: a deposit for one tool, and a voucher for each call. */
export class ChannelScheme extends RunningTotalScheme {
  readonly scheme = "batch-settlement";

  private constructor(
    target: Target,
    session: SessionKey,
    deposit: bigint,
    readonly channel: number,
  ) {
    super(target, session, deposit);
  }

  /** Opens a channel with `deposit`, if the tool is still at `revision`. */
  static async open(target: Target, payer: KeyringPair, revision: number, deposit: bigint) {
    const { contract } = target;
    const session = sr25519PairFromSeed(randomBytes(32));
    const args = [idBytes(target.tool), revision, u8aToHex(session.publicKey)];
    const { event } = contract.asset
      ? await contract.sendMoney(payer, "open_channel_with_amount", [...args, deposit], deposit)
      : await contract.sendMoney(payer, "open_channel", args, deposit);
    const { channelOpened } = event as { channelOpened: { channel: number } };
    return new ChannelScheme(target, session, deposit, channelOpened.channel);
  }

  protected account() {
    const { channel } = this;
    return { tag: "toolbooth/voucher/v1", bytes: bnToU8a(channel, { bitLength: 64 }), fields: { channel } };
  }
}

/**
 * `cheque`: a deposit that could pay any tool, and a cheque for each call. To pay several tools from
 * one chequebook, keep a total for each, and keep their sum within the balance.
 */
export class ChequeScheme extends RunningTotalScheme {
  readonly scheme = "cheque";

  private constructor(
    target: Target,
    session: SessionKey,
    balance: bigint,
    readonly chequebook: number,
  ) {
    super(target, session, balance);
  }

  /** Opens a chequebook. A gateway lets it owe at most half of `bond` between claims. */
  static async open(target: Target, payer: KeyringPair, balance: bigint, bond: bigint) {
    const session = sr25519PairFromSeed(randomBytes(32));
    const args = [u8aToHex(session.publicKey), { balance, bond }];
    const { event } = await target.contract.sendMoney(payer, "open_chequebook", args, balance + bond);
    const { chequebookOpened } = event as { chequebookOpened: { chequebook: number } };
    return new ChequeScheme(target, session, balance, chequebookOpened.chequebook);
  }

  protected account({ tool }: Target) {
    const { chequebook } = this;
    const bytes = u8aConcat(bnToU8a(chequebook, { bitLength: 64 }), hexToU8a(idBytes(tool)));
    return { tag: "toolbooth/cheque/v1", bytes, fields: { chequebook, tool } };
  }
}
