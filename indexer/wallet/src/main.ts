// Fills the places that the explorer's pages leave for a wallet.

import { CHANGED, announce } from "./connection.js";
import { type Child, callout, fill } from "./dom.js";
import { sentenceFor } from "./problem.js";
import { resume } from "./transact.js";
import { accountView } from "./views/account.js";
import { chequebookView } from "./views/chequebook.js";
import { connectView } from "./views/connect.js";
import { registerView } from "./views/register.js";
import { toolView } from "./views/tool.js";
import { tryView } from "./views/try.js";

/** Is given the place's `data-` attributes. */
type View = (data: DOMStringMap) => Child | Promise<Child>;

/** These are made again when the account changes or has done something. */
const OF_THE_ACCOUNT: Record<string, View> = { tool: toolView, account: accountView, chequebook: chequebookView };
/** These keep what was typed or answered, and follow changes by themselves. */
const LASTING: Record<string, View> = { connect: connectView, try: tryView, register: registerView };

interface Shown {
  body: HTMLElement;
  /** What its view was last given. */
  basis?: string;
  /** What its view last made. */
  result?: string;
}

const places = new WeakMap<Element, Shown>();
let changes = 0;

function render() {
  for (const place of document.querySelectorAll<HTMLElement>("[data-wallet]")) {
    const kind = place.dataset.wallet ?? "";
    const view = OF_THE_ACCOUNT[kind] ?? LASTING[kind];
    if (view) void show(place, view, kind in LASTING ? kind : JSON.stringify([changes, place.dataset]));
  }
}

async function show(place: HTMLElement, view: View, basis: string) {
  const shown = places.get(place) ?? { body: document.createElement("div") };
  const { body } = shown;
  if (shown.basis === basis) return;
  places.set(place, Object.assign(shown, { basis }));
  body.ariaBusy = "true";
  let content;
  try {
    content = await view(place.dataset);
  } catch (error) {
    content = callout(sentenceFor(error));
  }
  if (shown.basis !== basis) return;
  body.ariaBusy = null;
  // What was typed stays, if the page's update has changed nothing here.
  const result = JSON.stringify([changes, content instanceof Element && content.outerHTML]);
  if (shown.result === result) return;
  shown.result = result;
  fill(body, content);
  // An empty place takes no room.
  if (!content) body.remove();
  else if (!body.isConnected) place.prepend(body);
}

document.addEventListener("toolbooth:merged", render);
document.addEventListener(CHANGED, () => {
  changes += 1;
  render();
});
addEventListener("storage", ({ key }) => key?.endsWith("/account") && announce());
addEventListener("pageshow", ({ persisted }) => persisted && announce());
render();
resume();
