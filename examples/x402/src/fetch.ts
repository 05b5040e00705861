// The official `fetch` wrapper, set up for one scheme on one chain.

import { setTimeout as sleep } from "node:timers/promises";

import type { SchemeNetworkClient } from "@x402/core/types";
import { wrapFetchWithPaymentFromConfig } from "@x402/fetch";

import { type Target, currencyOf, unitOf } from "./schemes.js";

/** A gateway's errors that the same request, with the same payment, may get past in a moment. */
const TRANSIENT = ["RateLimited", "Busy", "PaymentUnknown", "ChainUnavailable", "GatewayFailed"];
/** The waits between attempts, in milliseconds. */
const PAUSES = [100, 200, 500, 1000, 2000, 4000, 8000, 16_000];
/** The most that a `Retry-After` is followed for. */
const LONGEST_PAUSE = 60_000;

/** A `fetch` that pays up to `maxPrice` for a call, with 18 decimals, in the currency of the target's registry. */
export function payingFetch(client: SchemeNetworkClient, target: Target, maxPrice: bigint) {
  const network = `polkadot:${target.genesis.slice(2, 34)}` as const;
  const asset = currencyOf(target);
  return wrapFetchWithPaymentFromConfig(persistentFetch, {
    schemes: [{ network, client }],
    spendControls: {
      allowedAssets: [{ network, asset, maxAmountPerPayment: (maxPrice / unitOf(target)).toString() }],
    },
  });
}

/**
 * The official client sends a payment once, and would make a new one for a retry. A gateway charges
 * once however often it gets the same request with the same payment, so this repeats that instead.
 */
const persistentFetch: typeof fetch = async (input, init) => {
  const request = new Request(input, init);
  // A redirect would show the payment's secret to another server.
  const send = () => fetch(request.clone(), { redirect: "error" });
  for (const pause of request.headers.has("payment-signature") ? PAUSES : []) {
    const response = await send().catch(() => undefined);
    if (response && !(await isTransient(response))) return response;
    const asked = 1000 * Number(response?.headers.get("retry-after"));
    await sleep(asked > pause ? Math.min(asked, LONGEST_PAUSE) : pause, undefined, { signal: request.signal });
  }
  return send();
};

async function isTransient(response: Response): Promise<boolean> {
  if (response.ok) return false;
  const body: unknown = await response.clone().json().catch(() => undefined);
  const { error } = (body ?? {}) as { error?: string };
  // With no named error, the reply is a proxy's, and says nothing of the payment.
  return error === undefined || TRANSIENT.includes(error);
}
