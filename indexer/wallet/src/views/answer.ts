// What a gateway answered, as text and nothing else.

import { type Child, button, callout, fill, h, quiet } from "../dom.js";
import { type Call, type Reply, object, refusal } from "../gateway.js";
import { type Kept, keptPayments, redeem } from "../payments.js";
import { sentenceFor } from "../problem.js";

/** The most of an answer that a page shows. */
const CHARACTERS = 100_000;

const STILL_GOOD = "Your payment was not charged. This browser keeps it, and your next call of this tool uses it.";
const UNKNOWN = "This browser keeps your payment. Asking again costs nothing.";

export const waiting = (text: string) => h("p", { className: "waiting" }, text);

export function answer(reply: Reply): Child[] {
  const isAnswer = reply.status === 200;
  const result = isAnswer ? reply.body : object(reply.body.result);
  const parts = (Array.isArray(result.content) ? result.content : []).map(object).map(({ type, text }) =>
    type === "text" && typeof text === "string" ? text : "[This part is not text. Save the answer to get it.]",
  );
  const text = parts.length > 0 || !isAnswer ? parts.join("\n\n") : reply.text;
  return [
    !isAnswer && callout(refusal(reply)),
    (isAnswer || text !== "") && h("pre", { className: "answer", tabIndex: 0, dir: "auto" }, text.slice(0, CHARACTERS)),
    text.length > CHARACTERS && quiet("That is its start. Save the answer to get all of it."),
    isAnswer && button("Save the answer", () => {
      const href = URL.createObjectURL(new Blob([reply.text], { type: "application/json" }));
      h("a", { href, download: "answer.json" }).click();
      URL.revokeObjectURL(href);
    }),
  ];
}

/** Spends a payment, and shows in `output` what came of it. */
export async function showRedeemed(output: Element, key: string, wanted?: Call) {
  const onProgress = (text: string) => {
    fill(output, waiting(text));
  };
  onProgress("It is paid for. Waiting for the answer…");
  const shown = await redeem(key, onProgress, wanted).then(answer, (error: unknown) => [callout(sentenceFor(error))]);
  const state = keptPayments().find((payment) => payment.key === key)?.state;
  const again = state === "asking" && button("Ask again", () => showRedeemed(output, key));
  fill(output, ...shown, state === "unused" && quiet(STILL_GOOD), again && quiet(UNKNOWN), again);
}

/** One payment that has not bought an answer yet. */
export function keptPayment({ key, name, call, state }: Kept): HTMLElement {
  const output = h("div", { className: "stack tight", role: "status" });
  const tool = h("a", { href: `/tools/${call.tool}` }, h("bdi", {}, name));
  if (state === "unused") return h("li", {}, "One call of ", tool, " is paid for. Your next call uses it.");
  fill(output, button("Get the answer", () => showRedeemed(output, key)));
  return h("li", { className: "stack tight" }, h("p", {}, "A call of ", tool, " is paid for, and you have not seen its answer."), output);
}
