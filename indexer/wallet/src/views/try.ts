// Trying one function: a free one at once, and a paid one by a direct payment.

import { money } from "../amount.js";
import { CHANGED } from "../connection.js";
import { button, callout, fill, form, h, quiet, stack, submitButton } from "../dom.js";
import { call, gatewayUrl } from "../gateway.js";
import { type ToolRecord, get } from "../indexer.js";
import { isSameCall, keptPayments, pay, sessionFor } from "../payments.js";
import { Problem, sentenceFor } from "../problem.js";
import { answer, showRedeemed, waiting } from "./answer.js";
import { argumentFields } from "./arguments.js";

export function tryView({ tool = "", function: name = "", arguments: example = "{}" }: DOMStringMap): HTMLElement {
  const output = h("div", { className: "stack tight", role: "status" });
  const top = stack();
  const element = stack(top, output);
  let isCalling = false;
  const calling = async (work: () => Promise<void>) => {
    isCalling = true;
    try {
      await work();
    } catch (error) {
      fill(output, callout(sentenceFor(error)));
    }
    isCalling = false;
  };

  const open = async () => {
    const created = await callForm(tool, name, example, output, calling);
    fill(top, created);
    created.querySelector<HTMLElement>("input, textarea, select, button.primary")?.focus();
  };
  fill(top, button("Try it", () => calling(open), true));

  const own = () => keptPayments(tool).filter((payment) => payment.call.function === name);
  const asked = new Set<string>();
  // A reload may have come between a payment and its answer.
  const collect = () => {
    const unanswered = own().filter(({ key, state }) => state === "asking" && !asked.has(key));
    for (const { key } of unanswered) asked.add(key);
    const [payment] = unanswered;
    if (!payment || isCalling) return;
    element.closest("details")?.setAttribute("open", "");
    void calling(() => showRedeemed(output, payment.key));
  };
  const [last] = own().filter(({ state }) => state === "spent").sort((one, other) => other.until - one.until);
  if (last) fill(output, button("Show the answer that you paid for", () => calling(() => showRedeemed(output, last.key))));
  document.addEventListener(CHANGED, collect);
  setTimeout(collect);
  return element;
}

interface Terms {
  record: ToolRecord;
  schema: unknown;
  /** What a direct payment pays. */
  price: bigint;
  /** The function's own price, which a deposit pays. */
  own: bigint;
}

async function termsOf(tool: string, name: string): Promise<Terms> {
  const record = await get<ToolRecord>(`tools/${tool}`);
  const found = record.functions?.find((it) => it.name === name);
  if (!found) throw new Problem("The tool no longer has this function.");
  const [price, stated] = [BigInt(record.price_per_call), found._meta?.["toolbooth/price"]];
  const own = typeof stated === "string" && /^\d+$/.test(stated) && BigInt(stated) < price ? BigInt(stated) : price;
  return { record, schema: found.inputSchema, price: own === 0n ? 0n : price, own };
}

async function callForm(tool: string, name: string, example: string, output: Element, calling: (work: () => Promise<void>) => Promise<void>) {
  let terms = await termsOf(tool, name);
  const gateway = gatewayUrl(terms.record.gateway);
  const fields = argumentFields(terms.schema, example);
  const [submit, note] = [submitButton(""), quiet()];
  const currency = { symbol: document.getElementById("wallet")?.dataset.symbol ?? "" };
  const unused = () => keptPayments(tool).find(({ state }) => state === "unused");
  const label = () => {
    const { price, own } = terms;
    fill(submit, price === 0n ? "Call for free" : unused() ? "Call with the payment that you kept" : `Pay ${money(price, currency)} and call`);
    const lower = own > 0n && own < price && ` A page pays the tool's full price; from a deposit it costs ${money(own, currency)}.`;
    fill(note, `The arguments go to ${gateway.host}.`, lower);
  };

  const send = async () => {
    const wanted = { tool, function: name, arguments: fields.read() };
    if (terms.price === 0n) {
      const onProgress = (text: string) => {
        fill(output, waiting(text));
      };
      onProgress("Waiting for the answer…");
      const reply = await call({ ...wanted, gateway: gateway.href }, { session: sessionFor(gateway.href), onProgress });
      if (reply.body.error !== "PaymentRequired") {
        fill(output, ...answer(reply));
        return;
      }
      terms = await termsOf(tool, name);
      throw new Problem("This function is no longer free. Nothing was paid.");
    }

    const kept = keptPayments(tool).find((it) => it.state === "asking" && isSameCall(it.call, wanted)) ?? unused();
    const onNewPrice = (price: bigint) => (terms = { ...terms, price });
    const payment = kept?.key ?? (await pay({ ...wanted, price: terms.price, onNewPrice }));
    if (payment) await showRedeemed(output, payment, kept && { ...wanted, gateway: gateway.href });
  };

  label();
  document.addEventListener(CHANGED, label);
  return form(() => calling(send).then(label), fields.element, submit, note);
}
