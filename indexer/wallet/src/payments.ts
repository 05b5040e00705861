// Direct payments: making one, and keeping it until it has bought an answer.

import { money } from "./amount.js";
import { type Call, type Reply, call, gatewayUrl, object, parsed, refusal } from "./gateway.js";
import { type Entry, journal } from "./journal.js";
import { Problem } from "./problem.js";
import { load, randomHex, save } from "./storage.js";
import { transact } from "./transact.js";

const FOLDER = "payment/";
const DAY = 24 * 60 * 60 * 1000;
/** A payment is good for 30 days by the chain's clock. This leaves room for the browser's. */
const PAYMENT_KEPT = 60 * DAY;
/** For this long a gateway gives the answer again that a payment has bought. */
const ANSWER_KEPT = DAY;

export interface Payment {
  /** The tool's. */
  name: string;
  secret: string;
  offer: object;
  /** The latest that it was shown with. */
  call: Call;
  /** `asking`: that call's outcome is not known. `unused`: it is good for any call of the tool. */
  state: "asking" | "unused" | "spent";
  /** When it is forgotten, in Unix milliseconds. */
  until: number;
}

export type Kept = Payment & { key: string };

/** The final payments that this browser keeps. */
export function keptPayments(tool = ""): Kept[] {
  return journal.keys(FOLDER + tool).flatMap((key) => {
    const { data, outcome } = journal.get<Payment>(key) ?? {};
    const isOld = data && Date.now() > data.until;
    if (isOld) journal.forget(key);
    return data && outcome && !isOld ? { ...data, key } : [];
  });
}

export function sessionFor(gateway: string): string {
  const key = `session/${gateway}`;
  const session = (load(key) as string | undefined) ?? randomHex(32);
  try {
    save(key, session);
  } catch {
    // A free call works without. A payment is refused when it cannot be stored.
  }
  return session;
}

interface Purchase extends Omit<Call, "gateway"> {
  /** The price that the person saw. */
  price: bigint;
  onNewPrice: (price: bigint) => void;
}

/** Pays for a call, and gives the payment's key, unless none was made. */
export async function pay({ price, onNewPrice, ...wanted }: Purchase): Promise<string | undefined> {
  const secret = crypto.getRandomValues(new Uint8Array(32));
  // While this is not final, asking for the same call again follows it, and pays nothing more.
  const isSame = ({ data, outcome }: Partial<Entry<Payment>> = {}) => !outcome && data && isSameCall(data.call, wanted);
  const key = journal.keys(FOLDER + wanted.tool).find((key) => isSame(journal.get(key))) ?? `${FOLDER}${wanted.tool}/${randomHex(8)}`;
  const outcome = await transact({
    key,
    title: "Pay for one call",
    async propose({ registry, messages, keccak }) {
      const tool = await registry.tool(wanted.tool);
      if (tool.price !== price) {
        onNewPrice(tool.price);
        const [was, is] = [money(price, registry.currency), money(tool.price, registry.currency)];
        throw new Problem(`The price has changed from ${was} to ${is}. Call again if that suits you.`);
      }
      const url = gatewayUrl(parsed(() => new TextDecoder().decode(tool.listing.definition)).gateway);
      const request = { ...wanted, gateway: url.href };
      const offer = await offerFor(request, registry.contract, tool.revision);
      const { name } = tool.listing;
      const hex = Array.from(secret, (byte) => byte.toString(16).padStart(2, "0")).join("");
      return {
        steps: [messages.pay(tool, keccak(secret))],
        facts: [
          ["Tool", name],
          ["Function", wanted.function],
          ["Sold at", url.host],
          ["Price", `${money(price, registry.currency)}. It is never refunded, but stays good for 30 days if the call fails`],
        ],
        done: "Your payment is final. The answer is under the function that you called, on the tool's page.",
        data: { name, secret: `0x${hex}`, offer, call: request, state: "asking", until: Date.now() + PAYMENT_KEPT } satisfies Payment,
      };
    },
  });
  return outcome && key;
}

export const isSameCall = (one: Omit<Call, "gateway">, other: Omit<Call, "gateway">) =>
  one.function === other.function && one.arguments === other.arguments;

/** A gateway refuses all that it can before it asks for money, so this checks the call for free. */
async function offerFor(request: Call, contract: string, revision: number): Promise<object> {
  const reply = await call(request, { session: sessionFor(request.gateway) });
  if (reply.status < 300) throw new Problem("This function has become free. Reload the page.");
  if (reply.body.error !== "PaymentRequired" || reply.demand.error === "InvalidArguments") throw new Problem(refusal(reply));
  const offers = Array.isArray(reply.demand.accepts) ? reply.demand.accepts.map(object) : [];
  const offer = offers.find((it) => it.scheme === "exact" && it.payTo === contract && object(it.extra).tool === request.tool);
  if (!offer) throw new Problem("The gateway takes no direct payment in this registry.");
  if (object(offer.extra).revision !== revision) {
    throw new Problem("The tool has just changed, and its gateway does not know that yet. Try again in a moment.");
  }
  return offer;
}

/** Shows a payment to its gateway, for a `wanted` call or else its latest, and notes what became of it. */
export async function redeem(key: string, onProgress: (text: string) => void, wanted?: Call): Promise<Reply> {
  const entry = journal.get<Payment>(key);
  if (!entry?.data || !entry.outcome) throw new Problem("Another tab has used this payment.");
  const { data, outcome } = entry;
  const request = wanted ?? data.call;
  const note = (change: Partial<Payment>) => {
    if (data.state !== "spent") journal.set(key, { ...entry, data: { ...data, call: request, ...change } });
  };

  note({ state: "asking" });
  const payload = { block: outcome.block, sequence: outcome.payment, secret: data.secret };
  const payment = { x402Version: 2, accepted: data.offer, payload };
  const reply = await call(request, { session: sessionFor(request.gateway), payment, onProgress });
  if (reply.body.error === "PaymentSpent" || reply.body.error === "PaymentExpired") journal.forget(key);
  else if (reply.isCharged) note({ state: "spent", until: Date.now() + ANSWER_KEPT });
  // One that the gateway will never take must not stand in for every later payment.
  else if (reply.isCharged === false && reply.body.error !== "InvalidPayment") note({ state: "unused" });
  return reply;
}
