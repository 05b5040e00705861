// What this browser keeps for one deployment. Each entry has a key of its own, so that tabs overwrite nothing of each other's.

import { Problem } from "./problem.js";

function prefix(): string {
  const { chain = "", contract = "" } = document.getElementById("wallet")?.dataset ?? {};
  return `toolbooth/${chain}/${contract}/`;
}

export function load(key: string): unknown {
  try {
    return JSON.parse(localStorage.getItem(prefix() + key) ?? "") as unknown;
  } catch {
    return undefined;
  }
}

export function save(key: string, value: unknown) {
  try {
    localStorage.setItem(prefix() + key, JSON.stringify(value));
  } catch {
    throw new Problem("This browser does not let the page store anything, so a reload could lose a payment. Allow this site's data.");
  }
}

export function remove(key: string) {
  localStorage.removeItem(prefix() + key);
}

export function keys(start: string): string[] {
  try {
    const all = Object.keys(localStorage).filter((key) => key.startsWith(prefix() + start));
    return all.map((key) => key.slice(prefix().length)).sort();
  } catch {
    return [];
  }
}

export function randomHex(bytes: number): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
