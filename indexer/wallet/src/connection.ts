// The account that is connected, and the ways to its wallet and to the node.

import type { Registry } from "./chain/registry.js";
import type { Account, Provider, Wallet } from "./chain/wallets.js";
import { status } from "./indexer.js";
import { Problem } from "./problem.js";
import { load, remove, save } from "./storage.js";

export type Library = typeof import("./chain.js");

export interface Connected extends Account {
  /** Its wallet's key in `window.injectedWeb3`, or null for a dev account. */
  wallet: string | null;
}

/** On `document`: the account, or something that it has, has changed. */
export const CHANGED = "toolbooth:wallet";

export const NO_NODE = "This site names no node, so its pages cannot sign. Its operator can start it with --public-node.";

export const announce = () => document.dispatchEvent(new Event(CHANGED));
export const connected = () => load("account") as Connected | undefined;

export function setConnected(account?: Connected) {
  if (account) save("account", account);
  else remove("account");
  announce();
}

export const providers = () => (window as { injectedWeb3?: Record<string, Provider> }).injectedWeb3 ?? {};

export async function library(): Promise<Library> {
  try {
    return await import("./chain.js");
  } catch {
    throw new Problem("The page could not load its wallet code. Reload it.");
  }
}

/** Keeps what `make` gives, and forgets a failure, so that the next use tries again. */
function remembered<T>(kept: Map<unknown, Promise<T>>, key: unknown, make: () => Promise<T>): Promise<T> {
  const made = kept.get(key) ?? make();
  kept.set(key, made);
  made.catch(() => kept.delete(key));
  return made;
}

const registries = new Map<unknown, Promise<Registry>>();
const wallets = new Map<unknown, Promise<Wallet>>();

export function openRegistry(): Promise<Registry> {
  return remembered(registries, null, async () => {
    const [{ Registry }, site] = await Promise.all([library(), status()]);
    if (!site.public_node) throw new Problem(NO_NODE);
    return Registry.open(site.public_node, site);
  });
}

export function openWallet(name: string | null): Promise<Wallet> {
  return remembered(wallets, name, async () => {
    const [{ devWallet, injectedWallet }, site] = await Promise.all([library(), status()]);
    if (name === null) {
      if (site.is_dev && (await openRegistry()).facts.isDev) return devWallet();
      throw new Problem("The dev accounts sign only on a development chain.");
    }
    const provider = providers()[name];
    if (!provider) throw new Problem(`The wallet ${name} is no longer in this browser. Turn it on, or connect another.`);
    return injectedWallet(provider, site.chain);
  });
}
