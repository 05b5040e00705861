// The one way by which a page signs: check, show in words, sign, store, send, and follow.

import { money, roundUp } from "./amount.js";
import type { Quote } from "./chain/quote.js";
import type { Registry } from "./chain/registry.js";
import type { Step } from "./chain/rehearsal.js";
import type { Outcome } from "./chain/transaction.js";
import { type Connected, type Library, announce, connected, library, openRegistry, openWallet } from "./connection.js";
import { Dialog } from "./dialog.js";
import { type Fact, callout, facts, h } from "./dom.js";
import { reaches } from "./indexer.js";
import { type Entry, journal, settle } from "./journal.js";
import { Problem, sentenceFor } from "./problem.js";
import { connect } from "./views/connect.js";

export interface Context extends Library {
  registry: Registry;
  account: Connected;
}

export interface Proposal {
  steps: Step[];
  facts: (Fact | false | undefined)[];
  /** What to weigh before signing. */
  warning?: (quote: Quote) => string | false;
  /** What to say once it is final. `{chequebook}` stands for the one that it opened. */
  done: string;
  /** The number of further fees that the account must still be able to pay. */
  laterFees?: number;
  /** Stored with the transaction, until the caller forgets it. The caller then also tells of its success. */
  data?: unknown;
}

export interface Action {
  /** Names what is done. While a transaction for it is not final, no second one is made. */
  key: string;
  title: string;
  /** Reads the node, and throws if the action makes no sense. It is called again before money moves. */
  propose: (context: Context) => Proposal | Promise<Proposal>;
}

const NOTHING_PAID = "Nothing was paid.";

/** Gives the outcome, or nothing once the person knows why there is none. */
export async function transact({ key, title, propose }: Action): Promise<Outcome | undefined> {
  const earlier = journal.get(key);
  if (earlier) return earlier.outcome ?? follow(new Dialog(earlier.title), key, earlier);
  const account = connected() ?? (await connect());
  if (!account) return undefined;

  const dialog = new Dialog(title);
  let entry: Entry, check: () => Promise<unknown>;
  try {
    dialog.wait("Asking the node…");
    const context = { ...(await library()), registry: await openRegistry(), account };
    const { registry } = context;
    const proposal = await propose(context);
    const quote = await registry.quote(account, proposal.steps, proposal.laterFees);
    // A person may take minutes. What the chain would refuse by then would still cost its fee.
    check = async () => {
      await propose(context);
      await registry.quote(account, proposal.steps, proposal.laterFees);
    };

    const warning = proposal.warning?.(quote);
    const terms = facts([...proposal.facts, ...costs(registry, quote), ["Signed by", `${account.name}, ${account.id.slice(0, 8)}…${account.id.slice(-8)}`]]);
    if (!(await dialog.choose([terms, warning && callout(warning)], [["Sign", true]]))) return undefined;
    dialog.wait("Waiting for your wallet…");
    await check();
    const pending = await registry.sign(await openWallet(account.wallet), account, quote);
    await check();
    if (!dialog.isOpen) throw new Problem("You cancelled, so what your wallet signed was not sent.");
    if (journal.get(key)) throw new Problem("Another tab is doing the same.");

    entry = { title, done: proposal.done, pending, data: proposal.data };
    journal.set(key, entry);
    await registry.submit(pending).catch((error: unknown) => {
      journal.forget(key);
      throw error;
    });
  } catch (error) {
    dialog.fail(`${sentenceFor(error)} ${NOTHING_PAID}`);
    return undefined;
  }
  return follow(dialog, key, entry, check);
}

function costs({ currency, token }: Registry, { fee, feeAsset, deposit, swap }: Quote): (Fact | false | undefined)[] {
  return [
    ["Network fee", `At most ${money(roundUp(fee), feeAsset ? currency : token)}`],
    swap && ["Swap", `At most ${money(swap.asset, currency)}, for the ${money(swap.tokens, token)} that this needs`],
    deposit > 0n && ["Deposit", `${money(deposit, token)}, which the chain holds for storage or for a new account`],
  ];
}

/** Goes on with the transactions that an earlier visit left unfinished. */
export function resume() {
  for (const key of journal.keys()) {
    const entry = journal.get(key);
    if (entry && !entry.outcome) void follow(new Dialog(entry.title), key, entry, undefined, true);
  }
}

async function follow(dialog: Dialog, key: string, entry: Entry, check?: () => Promise<unknown>, isResumed = false) {
  try {
    dialog.wait("It is sent, and waits to be final. You can leave this page, and come back.", "Hide");
    const outcome = await settle(key, entry);
    if (entry.data && !isResumed) {
      dialog.close();
    } else {
      dialog.wait("It is final, and waits for this site to show it.", "Hide");
      const isShown = await reaches(outcome.block);
      const done = entry.done.replaceAll("{chequebook}", String(outcome.chequebook));
      const opened = outcome.chequebook && h("a", { href: `/chequebooks/${outcome.chequebook}` }, "See the chequebook");
      dialog.end(h("p", {}, done), opened !== 0 && opened, !isShown && callout("This site is behind the chain, and will show it later."));
    }
    return outcome;
  } catch (error) {
    dialog.fail(await failure(error, check));
    return undefined;
  } finally {
    announce();
    document.dispatchEvent(new Event("toolbooth:refresh"));
  }
}

async function failure(error: unknown, check?: () => Promise<unknown>): Promise<string> {
  const Rejected = await library().then((it) => it.Rejected, () => undefined);
  if (!Rejected || !(error instanceof Rejected)) return sentenceFor(error);
  if (!error.paidFee) return `${error.message} ${NOTHING_PAID}`;
  // Blocks keep no reason for a refusal, but a new dry run may give it.
  const reason = await check?.().then(() => undefined, sentenceFor);
  return `${reason ?? error.message} Only the network fee was paid.`;
}
