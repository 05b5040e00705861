// Opening a chequebook for an agent, adding to it, and closing it.

import { type Currency, money, parseAmount, roundUp, sum } from "../amount.js";
import type { Deposit } from "../chain/contract.js";
import { connected } from "../connection.js";
import { type Child, type Fact, button, folded, h, input, labelled } from "../dom.js";
import { Problem } from "../problem.js";
import { transact } from "../transact.js";

/** A gateway claims a debt of about 30 times the fee for opening a deposit, and allows half the bond. */
const FEES_IN_LEAST_BOND = 60n;
/** Asking to close it, and taking back the rest. */
const FEES_TO_CLOSE = 2;
/** As many as fit one transaction. */
const MOST_SHORTFALLS = 24;

function depositFields() {
  const [total, bond] = [input({ inputMode: "decimal" }), input({ inputMode: "decimal", required: false, placeholder: "A fifth" })];
  return {
    elements: [labelled("Deposit", total, "All that you pay in, the bond included."), labelled("Bond", bond, "A gateway lets it owe half of this.")],
    read(currency: Currency): Deposit {
      const all = parseAmount(total.value, "deposit", currency);
      const part = bond.value.trim() ? parseAmount(bond.value, "bond", currency) : (all / 5n / currency.unit) * currency.unit;
      if (part > all) throw new Problem("The bond is a part of the deposit, so it cannot be larger.");
      return { balance: all - part, bond: part };
    },
  };
}

function depositFacts({ balance, bond }: Deposit, currency: Currency): Fact[] {
  return [
    ["You pay in", money(balance + bond, currency)],
    ["For calls", money(balance, currency)],
    ["As a bond", money(bond, currency)],
  ];
}

function duration(seconds: number): string {
  return seconds < 2 * 3600 ? `${Math.ceil(seconds / 60)} minutes` : `${Math.ceil(seconds / 3600)} hours`;
}

export function openingForm(): HTMLElement {
  const [key, deposit] = [input(), depositFields()];
  const open = () =>
    transact({
      key: "open-chequebook",
      title: "Open a chequebook",
      propose({ registry, messages, parsePublicKey }) {
        const { currency, facts } = registry;
        const [publicKey, parts] = [parsePublicKey(key.value), deposit.read(currency)];
        const atStake = facts.version >= 4 ? "lock the bond" : "forfeit the bond";
        return {
          steps: [messages.openChequebook(publicKey, parts)],
          facts: [
            ...depositFacts(parts, currency),
            ["Agent's key", `${key.value.trim()}. Its holder can take all that is for calls, and ${atStake}`],
            ["Closing", `What is left comes back ${duration(facts.closeDelay)} after you close it`],
          ],
          warning({ feeInCurrency }) {
            const least = roundUp((feeInCurrency ?? 0n) * FEES_IN_LEAST_BOND);
            return parts.bond < least && `This bond is too small for steady use: gateways need about ${money(least, currency)}.`;
          },
          laterFees: FEES_TO_CLOSE,
          done: "Chequebook {chequebook} is open. Your agent pays from it with “--chequebook {chequebook} --signer KEY”.",
        };
      },
    });
  const hint = "“toolbooth key new” prints one. The key needs no money of its own.";
  return folded("Open a chequebook for an agent", open, labelled("Agent's public key", key, hint), ...deposit.elements);
}

export function chequebookView({ chequebook, payer, status }: DOMStringMap): Child {
  if (connected()?.address !== payer || status === "closed") return undefined;
  const id = Number(chequebook);
  const actions = status === "open" ? [topUpForm(id), button("Close it", () => close(id))] : [button("Take back the rest", () => reclaim(id))];
  return h("section", { className: "panel stack tight" }, h("h2", { className: "label" }, "Your chequebook"), ...actions);
}

function topUpForm(id: number): HTMLElement {
  const deposit = depositFields();
  const topUp = () =>
    transact({
      key: `top-up/${id}`,
      title: `Top up chequebook ${id}`,
      propose({ registry: { currency }, messages }) {
        const parts = deposit.read(currency);
        const steps = [messages.topUpChequebook(id, parts)];
        return { steps, facts: depositFacts(parts, currency), laterFees: FEES_TO_CLOSE, done: "It is topped up." };
      },
    });
  return folded("Top it up", topUp, ...deposit.elements);
}

function close(id: number) {
  return transact({
    key: `close/${id}`,
    title: `Close chequebook ${id}`,
    propose({ registry: { facts }, messages }) {
      const anyone = facts.version >= 4 ? ", unless somebody has sent it to you by then" : "";
      return {
        steps: [messages.closeChequebook(id)],
        facts: [["Effect", `It pays for no more calls, for good. Sellers have ${duration(facts.closeDelay)} to claim what they are owed`]],
        done: `It is closing. Come back here in ${duration(facts.closeDelay)} to take back the rest${anyone}.`,
      };
    },
  });
}

function reclaim(id: number) {
  return transact({
    key: `reclaim/${id}`,
    title: `Take back the rest of chequebook ${id}`,
    async propose({ registry, messages }) {
      const [{ balance, bond }, all] = await Promise.all([registry.chequebook(id), registry.shortfalls(id)]);
      const amount = (it: bigint) => money(it, registry.currency);
      const back: Fact = ["You get back", `${amount(balance + bond)}, less what sellers claim first`];
      const done = "What was left is back in your account.";
      if (all.length === 0) return { steps: [messages.reclaimChequebook(id)], facts: [back], done };

      const owed = all.slice(0, MOST_SHORTFALLS);
      const [isAll, total] = [owed.length === all.length, sum(all.map((it) => it.amount))];
      const tools = await Promise.all(owed.map(({ tool }) => registry.tool(tool)));
      const payments = owed.map((it, at): Fact => ["You pay", `${amount(it.amount)} to ${tools[at]?.listing.name ?? it.tool}, for a bounced cheque`]);
      return {
        steps: [messages.payShortfalls(id, owed, tools.flatMap(({ wallet }) => wallet ?? []), isAll)],
        facts: [...payments, isAll ? ["You get back", `${amount(bond)}, the bond`] : ["Still owed", `${all.length - owed.length} more tools`]],
        warning: () =>
          total > bond
            ? `It owes ${amount(total)} in all, which is more than its bond of ${amount(bond)}. If its key was stolen, these debts are the thief's.`
            : "The bond comes back only once every bounced cheque is paid. If its key was stolen, these debts are the thief's.",
        done: isAll ? "The cheques are paid, and the bond is back in your account." : "These cheques are paid. Do the same for the others.",
      };
    },
  });
}
