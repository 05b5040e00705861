// A version 4 transaction: what a wallet is asked to sign, and the bytes that are sent.

import { Blake2256, Bytes, compactNumber, u16, u32 } from "@polkadot-api/substrate-bindings";
import { fromHex, mergeUint8, toHex } from "@polkadot-api/utils";

import { Problem } from "../problem.js";
import type { Runtime } from "./runtime.js";

export interface Terms {
  genesis: string;
  /** The block from which it is valid. */
  birth: { hash: string; number: number };
  /** For how many blocks: a power of two, from 4 to 4,096. */
  period: number;
  nonce: number;
  /** The location of the asset that pays the fee, unless the token does. */
  feeAsset?: unknown;
}

const SIGNED_VERSION_4 = 0x84;
/** The variant of `MultiAddress` that holds an account. */
const ACCOUNT_ID = 0;
const NOTHING = new Uint8Array();
/** No tip, `None` and `false` alike. */
const ZERO = Uint8Array.of(0);

export class Extrinsic {
  /** `SignerPayloadJSON`, from which a browser wallet makes the bytes with its own types. */
  readonly json;
  /** The extensions that such a wallet may not know, in the form in which it takes them. */
  readonly userExtensions: Record<string, { extrinsic: Record<string, string>; payload: Record<string, string> }> = {};
  private readonly explicit: Uint8Array[] = [];
  private readonly implicit: Uint8Array[] = [];

  constructor(
    readonly runtime: Runtime,
    private readonly signer: { id: string; bytes: Uint8Array },
    private readonly call: Uint8Array,
    { genesis, birth, period, nonce, feeAsset }: Terms,
  ) {
    const { specVersion, transactionVersion } = runtime.version;
    // A version 4 transaction carries only version 0 of the extensions.
    const extensions = runtime.metadata.extrinsic.extensionsByVersion[0] ?? [];
    const era = u16.enc(Math.log2(period) - 1 + (birth.number % period) * 16);
    let assetId: string | undefined;

    for (const { identifier, type, additionalSigned } of extensions) {
      const add = (explicit: Uint8Array, implicit: Uint8Array = NOTHING) => {
        this.explicit.push(explicit);
        this.implicit.push(implicit);
      };
      if (identifier === "CheckSpecVersion") add(NOTHING, u32.enc(specVersion));
      else if (identifier === "CheckTxVersion") add(NOTHING, u32.enc(transactionVersion));
      else if (identifier === "CheckGenesis") add(NOTHING, fromHex(genesis));
      else if (identifier === "CheckMortality") add(era, fromHex(birth.hash));
      else if (identifier === "CheckNonce") add(compactNumber.enc(nonce));
      else if (identifier === "CheckMetadataHash") add(ZERO, ZERO);
      else if (identifier === "ChargeTransactionPayment") add(ZERO);
      else if (identifier === "ChargeAssetTxPayment") {
        const encoded = runtime.codecs.buildDefinition(type).enc({ tip: 0n, asset_id: feeAsset });
        if (feeAsset) assetId = toHex(encoded.slice(ZERO.length));
        add(encoded);
      } else {
        // Such as Paseo's `RestrictOrigins`: an ordinary account leaves a flag or an option unset.
        const own = runtime.lookup(type);
        const isFlag = own.type === "option" || (own.type === "primitive" && own.value === "bool");
        if (runtime.lookup(additionalSigned).type !== "void" || !(isFlag || own.type === "void")) {
          throw new Problem(`This page cannot sign this chain's transactions, which carry ${identifier}.`);
        }
        if (isFlag) this.userExtensions[identifier] = { extrinsic: { [identifier]: "bool" }, payload: {} };
        add(isFlag ? ZERO : NOTHING);
      }
    }

    const number = (value: number, digits = 8) => `0x${value.toString(16).padStart(digits, "0")}`;
    this.json = {
      address: signer.id,
      version: 4,
      method: toHex(call),
      signedExtensions: extensions.map(({ identifier }) => identifier),
      genesisHash: genesis,
      specVersion: number(specVersion),
      transactionVersion: number(transactionVersion),
      blockHash: birth.hash,
      blockNumber: number(birth.number),
      era: toHex(era),
      nonce: number(nonce),
      tip: number(0, 32),
      mode: 0,
      ...(assetId && { assetId }),
    };
  }

  /** What a key signs. */
  payload(): Uint8Array {
    const payload = mergeUint8([this.call, ...this.explicit, ...this.implicit]);
    return payload.length > 256 ? Blake2256(payload) : payload;
  }

  /** `signature` is a `MultiSignature`, which starts with its kind. */
  signed(signature: Uint8Array): Uint8Array {
    const start = Uint8Array.of(SIGNED_VERSION_4, ACCOUNT_ID);
    return Bytes().enc(mergeUint8([start, this.signer.bytes, signature, ...this.explicit, this.call]));
  }
}
