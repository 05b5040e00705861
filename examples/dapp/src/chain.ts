// Connects polkadot.js so that Hub takes the transactions that it signs.

import { ApiPromise, WsProvider } from "@polkadot/api";
import { type Metadata, TypeRegistry } from "@polkadot/types";
import type { ExtDef } from "@polkadot/types/extrinsic/signedExtensions/types";

/** Paseo's Hub has this flag, which polkadot.js does not know. An ordinary account leaves it false. */
const signedExtensions = {
  RestrictOrigins: { extrinsic: { restrictOrigins: "bool" }, payload: {} },
};

/**
 * polkadot.js signs version 4 transactions, which carry version 0 of the chain's extensions. By
 * itself it adds those of every other version too, and Hub then refuses the transaction.
 */
class FirstVersionRegistry extends TypeRegistry {
  override setMetadata(metadata: Metadata, _?: string[], userExtensions?: ExtDef, noInitWarn?: boolean) {
    const { transactionExtensions, transactionExtensionsByVersion } = metadata.asLatest.extrinsic;
    const [first] = transactionExtensionsByVersion.values();
    const names = first?.map((index) => String(transactionExtensions[index.toNumber()]?.identifier));
    super.setMetadata(metadata, names, userExtensions, noInitWarn);
  }
}

/** Runs `work` with a connection to the node at `url`. */
export async function withChain<T>(url: string, work: (api: ApiPromise) => Promise<T>): Promise<T> {
  const [provider, registry] = [new WsProvider(url), new FirstVersionRegistry()];
  try {
    const options = { provider, registry, signedExtensions, noInitWarn: true, throwOnConnect: true };
    return await work(await ApiPromise.create(options));
  } finally {
    await provider.disconnect();
  }
}
