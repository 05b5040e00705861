// Rating a tool that the account has paid.

import { type Connected, openRegistry } from "../connection.js";
import { button, h } from "../dom.js";
import { type Page, type Purchase, get } from "../indexer.js";
import { transact } from "../transact.js";

/** Ratings came with version 4 of the contract. */
export const hasRatings = async () => (await openRegistry()).facts.version >= 4;

/** Whether the account has a deposit that the tool may yet claim from. */
export async function mayOwe({ address: payer }: Connected, tool: string): Promise<boolean> {
  const lists = [get<Page<{ status: string }>>("chequebooks", { payer }), get<Page<{ status: string }>>("channels", { payer, tool })];
  return (await Promise.all(lists)).some(({ items }) => items.some(({ status }) => status !== "closed"));
}

export function stars({ tool_id: tool, name, volume, stars: given }: Purchase): HTMLElement {
  const rate = (stars: number) =>
    transact({
      key: `rate/${tool}`,
      title: "Rate a tool",
      propose: ({ messages }) => ({
        steps: [messages.rate(tool, stars)],
        facts: [
          ["Tool", name],
          ["Rating", `${stars} of 5 stars. It is public, and replaces any earlier one of yours`],
          ["Weight", volume === "0" ? "None until the tool claims what you owe it" : "What your account has paid this tool"],
        ],
        done: "Your rating is recorded.",
      }),
    });
  const buttons = [1, 2, 3, 4, 5].map((count) =>
    Object.assign(button(count <= (given ?? 0) ? "★" : "☆", () => rate(count)), {
      className: "star",
      ariaLabel: `${count} of 5 stars`,
      ariaPressed: String(count === given),
    }),
  );
  return h("div", { className: "star-buttons", role: "group", ariaLabel: "Your rating" }, ...buttons);
}
