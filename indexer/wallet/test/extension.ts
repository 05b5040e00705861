// A browser wallet that signs as the polkadot.js extension does, with that extension's own code.

import assert from "node:assert/strict";

import RequestExtrinsicSign from "@polkadot/extension-base/background/RequestExtrinsicSign";
import { metadataExpand } from "@polkadot/extension-chains";
import type { MetadataDef } from "@polkadot/extension-inject/types";
import { Keyring } from "@polkadot/keyring";
import { TypeRegistry } from "@polkadot/types";
import type { SignerPayloadJSON } from "@polkadot/types/types";
import { cryptoWaitReady } from "@polkadot/util-crypto";
import type { BrowserContext } from "playwright-core";

import { addressOf } from "../src/chain/address.js";

await cryptoWaitReady();

export class Extension {
  private readonly pair;
  private known?: MetadataDef;
  /** The SS58 form and the address of its one account. */
  readonly id;
  readonly address;
  signatures = 0;
  /** What its user does while the next signature is asked for. Throwing refuses it. */
  whileAsked?: () => unknown;

  constructor(
    readonly name: string,
    seed: Uint8Array = crypto.getRandomValues(new Uint8Array(32)),
    type: "sr25519" | "ed25519" = "sr25519",
  ) {
    this.pair = new Keyring({ type }).addFromSeed(seed);
    this.id = this.pair.address;
    this.address = addressOf(this.pair.publicKey);
  }

  refuseNext() {
    this.whileAsked = () => {
      throw new Error("Cancelled");
    };
  }

  provide(definition: MetadataDef) {
    this.known = definition;
    return true;
  }

  /** The steps of the extension's `signingApprove`. */
  async signPayload(payload: SignerPayloadJSON) {
    const { whileAsked, known } = this;
    this.whileAsked = undefined;
    await whileAsked?.();
    const registry = known ? metadataExpand(known, false).registry : new TypeRegistry();
    assert(registry instanceof TypeRegistry);
    // It warns of each extension that it does not know, empty ones too.
    const { warn } = console;
    console.warn = () => undefined;
    registry.setSignedExtensions(payload.signedExtensions, known?.userExtensions);
    console.warn = warn;
    this.signatures += 1;
    return new RequestExtrinsicSign(payload).sign(registry, this.pair);
  }

  async install(context: BrowserContext) {
    await context.exposeFunction("askToSign", (payload: SignerPayloadJSON) => this.signPayload(payload));
    const accounts = [
      { address: this.id, name: this.name },
      { address: `0x${"12".repeat(20)}`, name: "Ethereum" },
    ];
    await context.addInitScript(`
      const accounts = { get: async () => ${JSON.stringify(accounts)} };
      const injected = { accounts, signer: { signPayload: (payload) => askToSign(payload) } };
      window.injectedWeb3 = { "polkadot-js": { version: "0.62.3", enable: async () => injected } };
    `);
  }
}
