// The masthead's button: choosing a wallet and an account, and letting go of them.

import { CHANGED, type Connected, NO_NODE, connected, openWallet, providers, setConnected } from "../connection.js";
import { Dialog } from "../dialog.js";
import { type Child, button, fill, h, quiet } from "../dom.js";
import { status } from "../indexer.js";
import { Problem, sentenceFor } from "../problem.js";

const NO_WALLET =
  "This browser has no Polkadot wallet. Install one, such as Talisman, SubWallet or the polkadot.js extension, and reload this page.";

export function connectView(): HTMLElement {
  const element = button("", () => (connected() ? manage() : connect()));
  const label = () => {
    fill(element, connected()?.name ?? "Connect wallet");
  };
  document.addEventListener(CHANGED, label);
  label();
  return element;
}

/** Gives the account, or nothing once the person knows why there is none. */
export async function connect(dialog = new Dialog("Connect a wallet")): Promise<Connected | undefined> {
  try {
    dialog.wait("Looking for wallets…");
    const wallets = Object.keys(providers()).map((name): [string, string | null] => [name, name]);
    const site = await status();
    if (!site.public_node) throw new Problem(NO_NODE);
    if (site.is_dev) wallets.push(["Dev accounts", null]);
    if (wallets.length === 0) throw new Problem(NO_WALLET);
    const wallet = wallets.length > 1 ? await dialog.choose([quiet("Which wallet?")], wallets) : wallets[0]?.[1];
    if (wallet === undefined) return undefined;

    dialog.wait("Waiting for your wallet…");
    const accounts = await (await openWallet(wallet)).accounts();
    if (accounts.length === 0) {
      throw new Problem("Your wallet shows this site no Polkadot account. Add one there, or let this site see it.");
    }
    const about = wallet === null ? "These dev accounts hold play money, and everyone knows their keys." : "Which account?";
    const choices = accounts.map((it): [Child, typeof it] => [h("span", {}, h("b", {}, it.name), " ", h("small", {}, it.id)), it]);
    const account = await dialog.choose([quiet(about)], choices);
    if (!account) return undefined;
    setConnected({ ...account, wallet });
    dialog.close();
    return connected();
  } catch (error) {
    dialog.fail(sentenceFor(error));
    return undefined;
  }
}

async function manage() {
  const account = connected();
  if (!account) return;
  const dialog = new Dialog(account.name);
  const page = h("a", { href: `/accounts/${account.address}` }, "Your account: its balance, purchases, chequebooks and tools");
  const choices: [string, boolean][] = [
    ["Use another account", true],
    ["Disconnect", false],
  ];
  const wantsAnother = await dialog.choose([quiet(account.id), page], choices, "Close");
  if (wantsAnother) {
    dialog.retitle("Connect a wallet");
    await connect(dialog);
  } else if (wantsAnother === false) {
    setConnected();
    dialog.close();
  }
}
