// What a transaction costs its signer, and whether the chain's token or the registry's asset pays for that.

import { u32 } from "@polkadot-api/substrate-bindings";
import { mergeUint8, toHex } from "@polkadot-api/utils";

import { type Currency, TOKEN, larger, money, roundUp } from "../amount.js";
import { Problem } from "../problem.js";
import type { Asset } from "./contract.js";
import { Extrinsic } from "./extrinsic.js";
import type { State } from "./node.js";
import { Pool, TOKEN_LOCATION, assetId } from "./pool.js";
import type { Rehearsal } from "./rehearsal.js";
import { dryRun, erc20 } from "./revive.js";
import type { Sender } from "./wallets.js";

/** Amounts have 18 decimals, and each is the most that is taken. */
export interface Quote {
  call: Uint8Array;
  /** The location of the asset that pays the fee, unless the token does. */
  feeAsset?: unknown;
  /** In the asset if that pays it, and else in the token. */
  fee: bigint;
  /** The fee's worth in the registry's currency, unless no pool tells that. */
  feeInCurrency: bigint | undefined;
  /** In the token. */
  deposit: bigint;
  swap?: { asset: bigint; tokens: bigint };
}

export interface Pricing {
  state: State;
  sender: Sender;
  token: Currency;
  currency: Currency;
  asset: Asset | undefined;
}

/** The token pays if this much of it is left afterwards. Less is kept for deposits. */
const SPARE_TOKENS = TOKEN / 20n;
/** A swap may cost this fraction more than its quote. */
const SLIPPAGE = 100n;

/** The account's own units of the token: all that is free, and what it can spend and still exist. */
export async function tokenBalance(state: State, account: string) {
  type Data = Record<"free" | "reserved" | "frozen", bigint>;
  const { free, reserved, frozen } = (await state.storage<{ data: Data }>("System", "Account", [account])).data;
  const kept = larger(state.runtime.constant("Balances", "ExistentialDeposit"), frozen - reserved);
  return { free, kept, spendable: larger(free - kept, 0n) };
}

/** With 18 decimals. A dry run maps its own origin, so this finds an unmapped account's too. */
export async function assetBalance(state: State, asset: Asset, { bytes, address }: Sender): Promise<bigint> {
  const { output } = await dryRun(state, bytes, asset.address, erc20("balanceOf(address)", address));
  if (output.length !== 32) throw new Problem("The node cannot read your balance of the registry's asset.");
  return BigInt(toHex(output)) * asset.unit;
}

/** `laterFees` is the number of further fees that the account must still be able to pay. */
export async function quote(pricing: Pricing, rehearsal: Rehearsal, laterFees: number): Promise<Quote> {
  const { state, sender, token, currency, asset } = pricing;
  const { runtime } = state;
  const { ratio } = runtime;
  const call = runtime.batch(rehearsal.calls);
  const [fee, balance] = await Promise.all([feeOf(pricing, call), tokenBalance(state, sender.id)]);
  const pool = asset && (await Pool.of(state, asset));
  const feeInCurrency = asset ? await pool?.price(fee).then((units) => units * asset.unit, () => undefined) : fee * ratio;
  const inToken = { call, fee: fee * ratio, feeInCurrency, deposit: rehearsal.deposit * ratio };
  const needed = rehearsal.value + rehearsal.held + fee;
  const canPayInToken = balance.spendable >= needed;
  const lacksToken = tooLittle(balance.spendable * ratio, withCosts(rehearsal.value * ratio, (rehearsal.held + fee) * ratio, token), token);
  if (!asset) {
    if (canPayInToken) return inToken;
    throw lacksToken;
  }

  const held = await assetBalance(state, asset, sender);
  if (held < rehearsal.pulled) throw tooLittle(held, `more than ${money(rehearsal.pulled, currency)}`, currency);
  if (balance.spendable >= needed + SPARE_TOKENS / ratio) return inToken;
  try {
    if (!pool) throw new Problem(`${lacksToken.message} No pool on this chain sells ${token.symbol} for ${currency.symbol}.`);
    const missing = balance.kept + rehearsal.value + rehearsal.held - balance.free;
    const inAsset = await quoteInAsset(pricing, asset, pool, rehearsal, rehearsal.needsAccount ? larger(missing, 0n) : 0n);
    const details = await state.storage<{ min_balance: bigint }>("Assets", "Asset", [assetId(asset)]);
    const costs = inAsset.fee * BigInt(1 + laterFees) + (inAsset.swap?.asset ?? 0n) + details.min_balance * asset.unit;
    if (held < rehearsal.pulled + costs) throw tooLittle(held, withCosts(rehearsal.pulled, costs, currency), currency);
    return inAsset;
  } catch (error) {
    if (canPayInToken) return inToken;
    throw error;
  }
}

/** The fee is paid in the asset, and `tokens` are bought with it first. */
async function quoteInAsset(pricing: Pricing, asset: Asset, pool: Pool, rehearsal: Rehearsal, tokens: bigint): Promise<Quote> {
  const { runtime } = pricing.state;
  const path = [pool.location, TOKEN_LOCATION];
  const withSwap = (most: bigint) => {
    const swap = runtime.call("AssetConversion", "swap_tokens_for_exact_tokens", path, tokens, most, pricing.sender.id, true);
    return runtime.batch([...(tokens > 0n ? [swap] : []), ...rehearsal.calls]);
  };
  const fee = await feeOf(pricing, withSwap(0n), pool.location);
  await pool.checkRate(fee + tokens, pricing.currency.symbol);
  // The fee's own swap comes first, and moves the rate.
  const [feeInAsset, both] = await Promise.all([pool.price(fee), pool.price(fee + tokens)]);
  const most = both - feeInAsset + (both - feeInAsset) / SLIPPAGE + 1n;
  return {
    call: withSwap(most),
    feeAsset: pool.location,
    fee: (feeInAsset + feeInAsset / SLIPPAGE + 1n) * asset.unit,
    feeInCurrency: feeInAsset * asset.unit,
    deposit: rehearsal.deposit * runtime.ratio,
    ...(tokens > 0n && { swap: { asset: most * asset.unit, tokens: tokens * runtime.ratio } }),
  };
}

/** The most that `call` is charged, in native units. */
async function feeOf({ state, sender }: Pricing, call: Uint8Array, feeAsset?: unknown): Promise<bigint> {
  const terms = { genesis: state.hash, birth: state, period: 4, nonce: 2 ** 32 - 1, feeAsset };
  const bytes = new Extrinsic(state.runtime, sender, call, terms).signed(new Uint8Array(65));
  const input = mergeUint8([bytes, u32.enc(bytes.length)]);
  return (await state.callEncoded<{ partial_fee: bigint }>("TransactionPaymentApi", "query_info", input)).partial_fee;
}

function tooLittle(held: bigint, needed: string, currency: Currency): Problem {
  return new Problem(`Your account has too little: it has ${money(held, currency)} to spend, and this needs ${needed}.`);
}

/** `amount` with the `costs` of sending it. */
function withCosts(amount: bigint, costs: bigint, currency: Currency): string {
  return `about ${money(amount + roundUp(costs), currency)}, with fees and deposits`;
}
