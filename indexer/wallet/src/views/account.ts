// On the connected account's own page: its money, its payments, and what it has bought.

import { money } from "../amount.js";
import { type Connected, connected, openRegistry } from "../connection.js";
import { type Child, button, facts, h, quiet } from "../dom.js";
import { type Page, type Purchase, get } from "../indexer.js";
import { keptPayments } from "../payments.js";
import { transact } from "../transact.js";
import { keptPayment } from "./answer.js";
import { openingForm } from "./chequebook.js";
import { hasRatings, stars } from "./rating.js";

/** Any other tool is rated on its own page. */
const MOST_TO_RATE = 20;

export async function accountView({ address }: DOMStringMap): Promise<Child> {
  const account = connected();
  if (!account || account.address !== address) return undefined;
  const registry = await openRegistry();
  const [balances, credit, ratings] = await Promise.all([registry.balances(account), registry.credit(address), ratingsOf(account)]);
  const payments = keptPayments().filter(({ state }) => state !== "spent");
  return h(
    "section",
    { className: "panel stack tight" },
    h("h2", { className: "label" }, "Your wallet"),
    facts([["To spend", balances.map(([amount, currency]) => money(amount, currency)).join(" and ")]]),
    credit > 0n && button(`Withdraw your credit of ${money(credit, registry.currency)}`, withdraw),
    payments.length > 0 && h("ul", { className: "stack tight" }, ...payments.map(keptPayment)),
    registry.facts.version >= 3 && openingForm(),
    ratings,
  );
}

async function ratingsOf({ address: payer }: Connected): Promise<Child> {
  if (!(await hasRatings())) return undefined;
  const { items, next_cursor } = await get<Page<Purchase>>("purchases", { payer, limit: String(MOST_TO_RATE) });
  const rows = items.map((it) => h("li", {}, h("a", { href: `/tools/${it.tool_id}` }, h("bdi", {}, it.name)), stars(it)));
  const more = next_cursor !== null && quiet("Rate the others on their own pages.");
  const list = h("ul", { className: "ratings" }, ...rows);
  return rows.length > 0 && h("details", { className: "more", open: true }, h("summary", {}, "Rate what you bought"), list, more);
}

function withdraw() {
  return transact({
    key: "withdraw",
    title: "Withdraw your credit",
    propose: async ({ registry, messages, account }) => ({
      steps: [messages.withdraw(account.address)],
      facts: [["You get", `${money(await registry.credit(account.address), registry.currency)}, which the registry could not pay out to you before`]],
      done: "Your credit is in your account.",
    }),
  });
}
