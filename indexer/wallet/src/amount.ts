// Amounts have 18 decimals, as in the contract.

import { Problem } from "./problem.js";

export const TOKEN = 10n ** 18n;

export interface Currency {
  symbol: string;
  /** The amount of which all that can be moved is a whole number. */
  unit: bigint;
}

/** `0.25 USDC`, with every digit. */
export function money(amount: bigint, { symbol }: Pick<Currency, "symbol">): string {
  const fraction = (amount % TOKEN).toString().padStart(18, "0").replace(/0+$/, "");
  return `${(amount / TOKEN).toString()}${fraction && "."}${fraction} ${symbol}`;
}

/** Rounds up to two significant digits, for an estimate. */
export function roundUp(amount: bigint): bigint {
  const step = 10n ** BigInt(Math.max(amount.toString().length - 2, 0));
  return divideUp(amount, step) * step;
}

export const divideUp = (amount: bigint, by: bigint) => (amount + by - 1n) / by;
export const larger = (one: bigint, other: bigint) => (one > other ? one : other);
export const sum = (amounts: bigint[]) => amounts.reduce((total, amount) => total + amount, 0n);

/** Reads what was typed into the field for `what`. */
export function parseAmount(typed: string, what: string, currency: Currency): bigint {
  const [, whole = "", fraction = ""] = /^(\d*)(?:\.(\d*))?$/.exec(typed.trim()) ?? [];
  if (whole + fraction === "") throw new Problem(`The ${what} must be a number such as 0.25, with no commas.`);
  const digits = fraction.replace(/0+$/, "");
  const amount = BigInt(whole + digits.padEnd(18, "0"));
  if (digits.length > 18 || amount % currency.unit !== 0n) {
    throw new Problem(`The ${what} must be a multiple of ${money(currency.unit, currency)}.`);
  }
  if (amount >= 1n << 128n) throw new Problem(`The ${what} is too large.`);
  return amount;
}
