// Transactions that were signed. Each is stored before it is sent, so that a reload loses none.

import type { Outcome, Pending } from "./chain/transaction.js";
import { library, openRegistry } from "./connection.js";
import { type Page, get, status } from "./indexer.js";
import { Problem } from "./problem.js";
import { keys, load, remove, save } from "./storage.js";

const FOLDER = "transaction/";

export interface Entry<Data = unknown> {
  title: string;
  /** What to say once it is final. */
  done: string;
  pending: Pending;
  /** An entry that has data stays after it is final, until whoever made it forgets it. */
  data?: Data;
  outcome?: Outcome;
}

export const journal = {
  keys: (start = "") => keys(FOLDER + start).map((key) => key.slice(FOLDER.length)),
  get: <Data>(key: string) => load(FOLDER + key) as Entry<Data> | undefined,
  set(key: string, entry: Entry) {
    save(FOLDER + key, entry);
  },
  forget(key: string) {
    remove(FOLDER + key);
  },
};

/** Waits until the entry's transaction is final, and notes that. One that had no effect is forgotten. */
export async function settle(key: string, { pending }: Entry): Promise<Outcome> {
  const [{ Pruned, Rejected }, registry] = await Promise.all([library(), openRegistry()]);
  // Another tab may have got further, or have sent a new transaction under this key.
  const current = () => [journal.get(key)].find((entry) => entry?.pending.hash === pending.hash);
  try {
    const outcome = await registry.follow(pending).catch(async (error: unknown) => {
      if (!(error instanceof Pruned)) throw error;
      const { indexed_block } = await status();
      const payments = await get<Page<{ block: number; sequence: number }>>("payments", { transaction: pending.hash });
      const [paid] = payments.items;
      if (paid) return { block: paid.block, payment: paid.sequence, parts: [] };
      if (indexed_block < pending.last) throw new Problem("The node cannot tell yet what became of it. Reload this page later.");
      if (current()) journal.forget(key);
      throw new Problem("It is too long ago for the node to tell what became of it. It bought no call; your account's page shows the rest.");
    });
    const entry = current();
    if (entry?.data) journal.set(key, { ...entry, outcome });
    else if (entry) journal.forget(key);
    return outcome;
  } catch (error) {
    if (error instanceof Rejected && current()) journal.forget(key);
    throw error;
  }
}
