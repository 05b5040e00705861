// What holds the keys: a browser's wallet, or the accounts that every development chain funds.

import { AccountId, str } from "@polkadot-api/substrate-bindings";
import { fromHex, mergeUint8, toHex } from "@polkadot-api/utils";
import { HDKD, getPublicKey, secretFromSeed, sign } from "@scure/sr25519";

import { Problem, messageOf } from "../problem.js";
import { accountBytes, addressOf } from "./address.js";
import type { Extrinsic } from "./extrinsic.js";

export interface Account {
  name: string;
  /** Its SS58 form. */
  id: string;
  /** By which contracts know it. */
  address: string;
}

export interface Sender extends Account {
  bytes: Uint8Array;
}

export interface Wallet {
  accounts(): Promise<Account[]>;
  /** Returns a `MultiSignature`. */
  sign(extrinsic: Extrinsic, chain: ChainFacts): Promise<Uint8Array>;
}

/** What a wallet is told of a chain whose transactions it could not sign otherwise. */
export interface ChainFacts {
  chain: string;
  tokenSymbol: string;
  tokenDecimals: number;
}

/** An entry of `window.injectedWeb3`. */
export interface Provider {
  enable(origin: string): Promise<{
    accounts: { get(): Promise<{ address: string; name?: string; genesisHash?: string | null }[]> };
    signer: { signPayload(payload: object): Promise<{ signature: string }> };
    metadata?: { provide(definition: object): Promise<boolean> };
  }>;
}

/** Asks the wallet to let this site see its accounts, if it has not yet. */
export async function injectedWallet(provider: Provider, genesis: string): Promise<Wallet> {
  const injected = await asking("let this site connect", () => provider.enable("Toolbooth"));
  let described: number | undefined;
  return {
    async accounts() {
      const all = await asking("list its accounts", () => injected.accounts.get());
      return all.flatMap(({ address, name, genesisHash }) => {
        const bytes = accountBytes(address);
        const isForThisChain = !genesisHash || genesisHash === genesis;
        return bytes && isForThisChain ? [{ name: name ?? "Account", id: address, address: addressOf(bytes) }] : [];
      });
    },

    async sign({ json, runtime, userExtensions }, chain) {
      const { specVersion } = runtime.version;
      // A wallet signs with its own types, and silently leaves out an extension that it does not know.
      if (Object.keys(userExtensions).length > 0 && described !== specVersion) {
        const rawMetadata = toHex(runtime.encodedMetadata);
        const about = { genesisHash: genesis, icon: "substrate", ss58Format: runtime.codecs.ss58Prefix ?? 42, types: {} };
        const definition = { ...chain, ...about, specVersion, rawMetadata, userExtensions };
        await asking("take this chain's metadata", async () => injected.metadata?.provide(definition));
        described = specVersion;
      }
      return fromHex((await asking("sign", () => injected.signer.signPayload(json))).signature);
    },
  };
}

async function asking<T>(what: string, ask: () => Promise<T>): Promise<T> {
  try {
    return await ask();
  } catch (error) {
    throw new Problem(`Your wallet did not ${what}: ${messageOf(error)}.`);
  }
}

/** The seed of the phrase from which Substrate's tools derive `//Alice` and the others. Everyone knows it. */
const DEV_SEED = "0xfac7959dbfe72f052e5a0c3c8d6530f202b02fd8f9f5ca3580ec8deb7797479e";
const DEV_NAMES = ["Alice", "Bob", "Charlie", "Dave", "Eve", "Ferdie"];
/** The variant of `MultiSignature`. */
const SR25519 = 1;

export function devWallet(): Wallet {
  const root = secretFromSeed(fromHex(DEV_SEED));
  const keys = DEV_NAMES.map((name) => {
    const junction = new Uint8Array(32);
    junction.set(str.enc(name));
    const secret = HDKD.secretHard(root, junction);
    const bytes = getPublicKey(secret);
    return { secret, account: { name, id: AccountId().dec(toHex(bytes)), address: addressOf(bytes) } };
  });
  return {
    accounts: () => Promise.resolve(keys.map((key) => key.account)),
    sign(extrinsic) {
      const key = keys.find(({ account }) => account.id === extrinsic.json.address);
      if (!key) return Promise.reject(new Problem("That is not one of the dev accounts."));
      return Promise.resolve(mergeUint8([Uint8Array.of(SR25519), sign(key.secret, extrinsic.payload())]));
    },
  };
}
