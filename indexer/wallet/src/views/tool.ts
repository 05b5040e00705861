// Beside a tool: what its owner, the account that it is offered to, and a buyer can do.

import { money, parseAmount } from "../amount.js";
import type { Tool } from "../chain/contract.js";
import { type Connected, connected, openRegistry } from "../connection.js";
import { type Child, button, folded, h, input, labelled, quiet } from "../dom.js";
import { parsed } from "../gateway.js";
import { type Page, type Purchase, get } from "../indexer.js";
import { Problem } from "../problem.js";
import { type Context, type Proposal, transact } from "../transact.js";
import { hasRatings, mayOwe, stars } from "./rating.js";

const CLAIM_FIRST = "run “toolbooth channel claim” and “toolbooth chequebook claim” where its gateway is";

export async function toolView({ tool: id = "" }: DOMStringMap): Promise<Child> {
  const account = connected();
  const tool = account && (await (await openRegistry()).findTool(id));
  if (!account || !tool || tool.status.type === "Deprecated") return undefined;
  const panel = (title: string, ...content: Child[]) =>
    h("section", { className: "panel stack tight" }, h("h2", { className: "label" }, title), ...content);
  if (tool.owner === account.address) return panel("Your tool", ...ownerActions(tool));
  if (tool.offeredTo === account.address) return panel("It is offered to you", acceptance(tool, account));
  return (await hasRatings()) && panel("Your rating", await rating(tool, account));
}

async function rating({ id: tool, listing: { name } }: Tool, account: Connected): Promise<Child> {
  const { items } = await get<Page<Purchase>>("purchases", { tool, payer: account.address });
  const purchase = items[0] ?? { tool_id: tool, name, volume: "0", stars: null };
  const canCount = purchase.volume !== "0" || (await mayOwe(account, tool));
  return canCount ? stars(purchase) : quiet("A rating counts by what you have paid the tool, so pay for a call first.");
}

/** Proposes a change to the tool as the node has it by then. */
function change({ id }: Tool, title: string, propose: (tool: Tool, context: Context) => Proposal | Promise<Proposal>) {
  return transact({
    key: `change/${id}/${title}`,
    title,
    async propose(context) {
      const tool = await context.registry.tool(id);
      const proposal = await propose(tool, context);
      return { ...proposal, facts: [["Tool", tool.listing.name], ...proposal.facts] };
    },
  });
}

function ownerActions(shown: Tool): Child[] {
  const [price, wallet, heir] = [input({ inputMode: "decimal" }), input(), input()];
  const reprice = () =>
    change(shown, "Change the price", async (tool, { registry, messages, account }) => {
      const amount = parseAmount(price.value, "price", registry.currency);
      if (amount === tool.price) throw new Problem("That is its price already.");
      const payee = tool.wallet || amount === 0n ? undefined : await registry.payee(account.id);
      const { gateway, endpoint } = parsed(() => new TextDecoder().decode(tool.listing.definition));
      const isGuarded = typeof gateway === "string" && (typeof endpoint !== "string" || endpoint.startsWith(`${gateway}/tools/`));
      return {
        steps: [messages.update(tool, { price: amount, wallet: payee?.address })],
        facts: [
          ["Price", `${money(amount, registry.currency)} a call, was ${money(tool.price, registry.currency)}`],
          payee && ["Payout wallet", `${payee.address}, your account`],
        ],
        warning: () =>
          tool.price === 0n && !isGuarded && "Its own address is public, so buyers may skip the price. Sell it with “toolbooth gateway add”.",
        done: "The price is changed.",
      };
    });
  const redirect = () =>
    change(shown, "Change the payout wallet", async (tool, { registry, messages }) => {
      const { address, steps } = await registry.payee(wallet.value);
      if (address === tool.wallet) throw new Problem("That is its payout wallet already.");
      return {
        steps: [...steps, messages.update(tool, { wallet: address })],
        facts: [
          ["Payout wallet", wallet.value.trim()],
          ["It receives", "Your share of every payment from now on, and of what is not claimed yet"],
        ],
        done: "The payout wallet is changed.",
      };
    });
  const offer = () =>
    change(shown, "Hand the tool over", (tool, { messages, parseAddress }) => {
      const { address } = parseAddress(heir.value, "new owner");
      if (address === tool.owner) throw new Problem("That account owns it already.");
      return {
        steps: [messages.offer(tool.id, address)],
        facts: [["Offered to", `${heir.value.trim()}, which owns it once it accepts`]],
        warning: () =>
          tool.operator !== undefined &&
          `What is not claimed when they accept goes to them, and they can accept at once. Before you sign, ${CLAIM_FIRST}.`,
        done: "It is offered. Until they accept, you can take the offer back.",
      };
    });
  const withdrawOffer = () =>
    change(shown, "Take the offer back", (tool, { messages }) => ({
      steps: [messages.offer(tool.id)],
      facts: [],
      done: "The offer is taken back.",
    }));
  const pause = () =>
    change(shown, "Pause the tool", (tool, { messages }) => ({
      steps: [messages.pause(tool.id)],
      facts: [["Effect", "Nobody can pay or call it until you resume it"]],
      done: "It is paused.",
    }));
  const resume = () =>
    change(shown, "Resume the tool", (tool, { messages }) => ({
      steps: [messages.resume(tool.id)],
      facts: [["Effect", "It can be paid and called again"]],
      done: "It is resumed.",
    }));

  return [
    folded("Change the price", reprice, labelled("New price of a call", price)),
    folded("Change the payout wallet", redirect, labelled("New payout wallet", wallet)),
    shown.offeredTo ? button("Take the offer back", withdrawOffer) : folded("Hand it over", offer, labelled("New owner", heir)),
    shown.status.type === "Paused" ? button("Resume", resume) : button("Pause", pause),
  ];
}

function acceptance(shown: Tool, account: Connected): Child {
  const wallet = input({ value: account.id });
  const accept = () =>
    change(shown, "Accept the tool", async (tool, { registry, messages }) => {
      const { address, steps } = await registry.payee(wallet.value);
      return {
        steps: [...steps, messages.accept(tool, address)],
        facts: [
          ["Price", `${money(tool.price, registry.currency)} a call`],
          ["Payout wallet", wallet.value.trim()],
          ["Effect", "You own it. Its gateway stops selling it, until you add it to yours with “toolbooth gateway add --owner”"],
        ],
        done: "It is yours.",
      };
    });
  return folded("Accept it", accept, labelled("Payout wallet", wallet));
}
