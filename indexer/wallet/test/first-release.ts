// A newcomer with no extension, on a dev chain whose registry has neither chequebooks nor ratings.

import assert from "node:assert/strict";

import { Person, shows, step } from "./browser.js";
import { onSale, startService, toolbooth } from "./stack.js";

step("a dev account pays for a call, and is offered nothing that the contract lacks", async () => {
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

  await newcomer.press("Ferdie");
  await newcomer.dialog.getByRole("link").click();
  const wallet = await page.locator("[data-wallet=account] section").innerText();
  assert.match(wallet, /^Your wallet\s+To spend\s+[\d.]+ UNIT$/);
  await newcomer.press("Ferdie");
  await newcomer.press("Disconnect");
  await page.locator("[data-wallet=account] section").waitFor({ state: "detached" });
});
