// A newcomer with no extension, on a dev chain whose registry has neither chequebooks nor ratings.

import assert from "node:assert/strict";

import { Person, shows, step } from "./browser.js";
import { eventually, onSale, rest, startService, toolbooth } from "./stack.js";

step("a dev account pays for calls, through a late change of price and a pruned node, and is offered nothing that the contract lacks", async () => {
  const { source } = await startService();
  const add = ["gateway", "add", ...source, "--price", "0.25", "--wallet", `0x${"12".repeat(20)}`];
  const { tool_id } = await toolbooth<{ tool_id: string }>(add);
  await onSale(tool_id);

  const newcomer = await Person.with();
  const { page } = newcomer;
  await page.goto(`/tools/${tool_id}`);
  const forecast = await newcomer.tries("forecast");
  await newcomer.press("Type the arguments as JSON");
  await forecast.getByLabel("Arguments").fill('{"city": "Oslo", "days": 3}');
  await newcomer.press("Pay 0.25 UNIT and call");
  await newcomer.press(/^Ferdie 5CiPPseXPECbkjWCa6MnjNokrgYjMqmKndv2rSnekmSK2DjL/);
  await shows(newcomer.dialog, "Pay for one call");
  await newcomer.sign(/Signed by Ferdie/);
  await shows(forecast.locator(".answer"), "Clear: Oslo 3");

  // From here on the node can be made to get a transaction late, and to have no blocks.
  const faults = { beforeSubmit: (): Promise<unknown> => Promise.resolve(), isPruned: false };
  const isIndexed = async () => (await rest<{ items: unknown[] }>("payments")).items.length === 2;
  await page.routeWebSocket(/^ws:/, (socket) => {
    const node = socket.connectToServer();
    socket.onMessage(async (message) => {
      const { id, method } = JSON.parse(String(message)) as Record<"id" | "method", string>;
      if (method === "author_submitExtrinsic") await faults.beforeSubmit();
      if (method === "chain_getBlock" && faults.isPruned) {
        await eventually("the payment is indexed", isIndexed);
        socket.send(JSON.stringify({ jsonrpc: "2.0", id, result: null }));
      } else {
        node.send(message);
      }
    });
  });
  await page.reload();
  await newcomer.tries("forecast");
  await forecast.getByLabel("city").fill("Bergen");
  faults.beforeSubmit = () => toolbooth(["update", tool_id, "--price", "0.3"]);
  await newcomer.press("Pay 0.25 UNIT and call");
  await newcomer.signs(/Price 0.25 UNIT/, /The price has changed from 0.25 UNIT to 0.3 UNIT.* Only the network fee was paid/);

  Object.assign(faults, { beforeSubmit: () => Promise.resolve(), isPruned: true });
  await onSale(tool_id);
  await newcomer.press("Pay 0.3 UNIT and call");
  await newcomer.sign();
  await shows(forecast.locator(".answer"), "Clear: Bergen");

  await newcomer.press("Ferdie");
  await newcomer.dialog.getByRole("link").click();
  const wallet = await page.locator("[data-wallet=account] section").innerText();
  assert.match(wallet, /^Your wallet\s+To spend\s+[\d.]+ UNIT$/);
  await newcomer.press("Ferdie");
  await newcomer.press("Disconnect");
  await page.locator("[data-wallet=account] section").waitFor({ state: "detached" });
});
