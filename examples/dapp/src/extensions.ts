// Transaction extensions that polkadot.js does not know. It signs only those that a chain lists.

/** Paseo's Hub and the local chain have this flag. For an ordinary account it can stay false. */
export const signedExtensions = {
  RestrictOrigins: { extrinsic: { restrictOrigins: "bool" }, payload: {} },
};
