// Accounts and keys as people write them, and the 20-byte addresses by which contracts know them.

import { Keccak256, getSs58AddressInfo } from "@polkadot-api/substrate-bindings";
import { toHex } from "@polkadot-api/utils";

import { Problem } from "../problem.js";

/** The end of the account that stands for an address with no other. */
const FALLBACK = "ee".repeat(12);

export const fallbackAccount = (address: string) => address + FALLBACK;

/** The 32 bytes of an SS58 account, unless it is none. */
export function accountBytes(text: string): Uint8Array | undefined {
  const info = text.length <= 64 ? getSs58AddressInfo(text) : undefined;
  return info?.isValid && info.publicKey.length === 32 ? info.publicKey : undefined;
}

export function addressOf(account: Uint8Array): string {
  const hex = toHex(account);
  return hex.endsWith(FALLBACK) ? hex.slice(0, 42) : toHex(Keccak256(account).slice(12));
}

/** What was typed for `what`: its address, and its SS58 form if it was typed so. */
export function parseAddress(typed: string, what: string): { address: string; account?: string } {
  const text = typed.trim();
  if (/^0x[\da-f]{40}$/i.test(text) && hasRightCase(text.slice(2))) return { address: text.toLowerCase() };
  const bytes = accountBytes(text);
  if (bytes) return { address: addressOf(bytes), account: text };
  throw new Problem(`The ${what} is not an address: it must be SS58, or 0x and 40 hex digits. Look for a typing error.`);
}

/** Mixed letter case is a checksum (EIP-55). */
function hasRightCase(digits: string): boolean {
  const lower = digits.toLowerCase();
  const hash = toHex(Keccak256(new TextEncoder().encode(lower))).slice(2);
  const checked = lower.replace(/[a-f]/g, (letter, at: number) => (hash.charAt(at) >= "8" ? letter.toUpperCase() : letter));
  return [lower, lower.toUpperCase(), checked].includes(digits);
}

export function parsePublicKey(typed: string): string {
  const text = typed.trim();
  const digits = /^(?:0x)?([\da-f]{64})$/i.exec(text)?.[1];
  if (digits) return `0x${digits.toLowerCase()}`;
  const bytes = accountBytes(text);
  if (bytes) return toHex(bytes);
  throw new Problem("The agent's key must be a public key: its SS58 form, or 64 hex digits. A 0x address is too short.");
}
