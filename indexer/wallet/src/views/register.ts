// The page at which an owner signs what `gateway add --owner` has prepared.

import { money } from "../amount.js";
import type { Listing } from "../chain/contract.js";
import type { Step } from "../chain/rehearsal.js";
import { type Child, type Fact, button, callout, facts, fill, h, quiet, stack } from "../dom.js";
import { object, parsed } from "../gateway.js";
import { type Status, status } from "../indexer.js";
import { journal } from "../journal.js";
import { Problem } from "../problem.js";
import { DAMAGED, type Registration, readRegistration } from "../registration.js";
import { type Context, transact } from "../transact.js";

/** The most bytes that one `upload` takes. */
const PART_BYTES = 12 * 1024;
/** As many as fit one transaction with room to spare. */
const PARTS_PER_TRANSACTION = 8;

type Parts = NonNullable<Listing["manifest"]>["parts"];

export async function registerView(): Promise<Child> {
  addEventListener("hashchange", () => {
    // The link to skip the masthead is no registration.
    if (location.hash !== "#main") location.reload();
  });
  if (!location.hash) return quiet("Open the link that “toolbooth gateway add --owner ADDRESS” prints.");
  const [link, site] = await Promise.all([readRegistration(location.hash), status()]);
  if (link.chain !== site.chain || link.contract !== site.contract) {
    throw new Problem("This link is for another registry than this site's. Give “toolbooth gateway add” that registry's --indexer.");
  }

  const definition = parsed(() => link.definition);
  const functions = link.functions && new TextDecoder().decode(link.functions.text);
  const listed = parsed(() => `{"all":${functions ?? "[]"}}`).all;
  const names = Array.isArray(listed) ? listed.map((it) => String(object(it).name)) : [];
  const text = (key: string) => (typeof definition[key] === "string" ? definition[key] : "");
  const whole = (title: string, json: string) => h("details", { className: "more" }, h("summary", {}, title), h("pre", { tabIndex: 0 }, json));

  const action = stack();
  const sign = async () => {
    if (await signAll(link, site)) fill(action, h("a", { className: "button primary", href: `/tools/${link.tool}` }, "See the tool"));
  };
  fill(action, button(link.revision === undefined ? "Register it" : "Update it", sign, true));
  return stack(
    callout("Sign only a link that your own gateway has printed. It says who gets this tool's earnings."),
    h(
      "div",
      { className: "panel stack tight" },
      facts([
        ...termsOf(link, site),
        ["Description", text("description")],
        ["Functions", functions === undefined ? "As they are" : names.join(", ")],
        ["Owner", link.owner],
      ]),
      whole("All of its record, which will be public for good", JSON.stringify(definition, null, 2)),
      functions && whole("All of its functions", JSON.stringify(listed, null, 2)),
    ),
    functions && quiet("You sign at least twice: first for its functions, and then for its record."),
    action,
  );
}

function termsOf(link: Registration, site: Status): (Fact | false)[] {
  const { gateway } = parsed(() => link.definition);
  const whose = link.wallet === link.owner ? "the owner's account" : "which is not the owner's account";
  const funds = money(link.operatorFunds, { symbol: site.native_symbol });
  return [
    ["Tool", link.name],
    ["Price", link.price === 0n ? "Free" : `${money(link.price, { symbol: site.token_symbol })} a call`],
    link.wallet !== undefined && ["Payout wallet", `${link.wallet}, ${whose}`],
    ["Gateway", typeof gateway === "string" && URL.canParse(gateway) ? new URL(gateway).href : "None"],
    ["Operator", `${link.operator}, the gateway's key. It sends heartbeats and claims, and cannot edit the tool`],
    link.operatorFunds > 0n && ["You send the operator", `${funds}, for its fees`],
  ];
}

/** Uploads that are final are kept, so that a second attempt does not pay for them again. */
async function signAll(link: Registration, site: Status): Promise<boolean> {
  const groups = chunks(link.functions?.compressed ?? new Uint8Array(), PART_BYTES * PARTS_PER_TRANSACTION);
  const folder = `upload/${link.tool}/${link.manifest ?? ""}/`;
  const parts: Parts = [];
  for (const [index, group] of groups.entries()) {
    const outcome = await transact({
      key: folder + String(index),
      title: `Publish the functions (step ${index + 1} of ${groups.length + 1})`,
      async propose(context) {
        const { registry, messages, account } = context;
        // Uploads cost fees, so first see that the record would be taken, and can be afforded.
        const count = Math.ceil((link.functions?.compressed.length ?? 0) / PART_BYTES);
        const standIns = Array.from({ length: count }, () => ({ block: 0, sequence: 0 }));
        await registry.quote(account, await recordSteps(link, standIns, context), 1);
        return {
          steps: chunks(group, PART_BYTES).map(messages.upload),
          facts: [
            ["Tool", link.name],
            ["Effect", "Its functions' names and schemas are public for good"],
          ],
          done: "The functions are published. Go on at the link that your gateway printed.",
          data: true,
        };
      },
    });
    if (!outcome) return false;
    parts.push(...outcome.parts.map((sequence) => ({ block: outcome.block, sequence })));
  }

  const isNew = link.revision === undefined;
  const outcome = await transact({
    key: `register/${link.tool}`,
    title: isNew ? "Register the tool" : "Update the tool",
    propose: async (context) => ({
      steps: await recordSteps(link, parts, context),
      facts: termsOf(link, site),
      done: isNew ? "It is registered, and its gateway sells it from now on." : "It is updated.",
    }),
  });
  if (outcome) for (const key of journal.keys(folder)) journal.forget(key);
  return outcome !== undefined;
}

async function recordSteps(link: Registration, parts: Parts, context: Context): Promise<Step[]> {
  const { registry, messages, account, keccak, parseAddress } = context;
  if (account.address !== link.owner) {
    throw new Problem(`This link is for the account ${link.owner}, and you are connected as ${account.address}. Use that account.`);
  }
  const { tool: id, name, price, wallet, manifest: hash, functions, operatorFunds: tokens } = link;
  const operator = parseAddress(link.operator, "operator");
  if (!operator.account || (functions && keccak(functions.text) !== hash)) throw new Problem(DAMAGED);
  const funding = tokens > 0n ? [{ to: operator.account, tokens }] : [];
  const listing = { name, definition: new TextEncoder().encode(link.definition), manifest: hash ? { hash, parts } : undefined };
  if (link.revision === undefined) return [messages.register({ id, price, wallet, operator: operator.address }, listing), ...funding];

  const tool = await registry.tool(id);
  if (tool.revision !== link.revision) {
    throw new Problem("This link is signed already, or the tool has changed since it was made. Run “toolbooth gateway add” again.");
  }
  if (!functions) {
    if (tool.listing.manifest?.hash !== hash) throw new Problem(DAMAGED);
    listing.manifest = tool.listing.manifest;
  }
  const isSame =
    !functions && price === tool.price && wallet === tool.wallet && name === tool.listing.name &&
    link.definition === new TextDecoder().decode(tool.listing.definition);
  const steps = [
    ...(isSame ? [] : [messages.update(tool, { price, wallet, listing })]),
    ...(tool.operator === operator.address ? [] : [messages.setOperator(id, operator.address)]),
    ...funding,
  ];
  if (steps.length === 0) throw new Problem("This link is signed already.");
  return steps;
}

function chunks(bytes: Uint8Array, size: number): Uint8Array[] {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.slice(at * size, (at + 1) * size));
}
