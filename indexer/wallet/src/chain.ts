// All that needs the Polkadot libraries. A page loads it only when someone connects.

export { parseAddress, parsePublicKey } from "./chain/address.js";
export { keccak, messages } from "./chain/contract.js";
export { Registry } from "./chain/registry.js";
export { Pruned, Rejected } from "./chain/transaction.js";
export { devWallet, injectedWallet } from "./chain/wallets.js";
