// Holds each PAYMENT-RESPONSE header against the official verifier, which takes the key from the receipt.
// Usage: receipts.ts HEADER... Prints each one's key and claims, or why it was refused.

import {
  extractJWSHeader,
  extractReceiptFromResponse,
  isJWSSignedReceipt,
  verifyReceiptSignatureJWS,
} from "@x402/extensions/offer-receipt";

async function verify(header: string) {
  const receipt = extractReceiptFromResponse(new Response(null, { headers: { "payment-response": header } }));
  if (!receipt || !isJWSSignedReceipt(receipt)) throw new Error("there is no receipt");
  return { key: extractJWSHeader(receipt.signature).kid, claims: await verifyReceiptSignatureJWS(receipt) };
}

const verdicts = process.argv.slice(2).map((it) => verify(it).catch((error: unknown) => ({ refused: String(error) })));
console.log(JSON.stringify(await Promise.all(verdicts)));
