// Accounts that hold nothing but USDC, in a registry that is priced in it.

import assert from "node:assert/strict";

import { fromHex } from "@polkadot-api/utils";

import { Person, shows, step } from "./browser.js";
import { Extension } from "./extension.js";
import { eventually, onSale, prepare, rest, rpc, stack, startService, toolbooth } from "./stack.js";

const keys = { creator: new Extension("Creator"), buyer: new Extension("Buyer"), cheat: new Extension("Cheat", fromHex(stack.seed)) };
const [creator, buyer, cheat] = [await Person.with(keys.creator), await Person.with(keys.buyer), await Person.with(keys.cheat)];
const { source } = await startService();
const fund = ({ id }: Extension, amount: string) => toolbooth(["fund", id, "--asset-only", "--amount", amount]);
let [tool, chequebook] = ["", ""];

async function visitAccount(person: Person, { address }: Extension) {
  await person.page.goto(`/accounts/${address}`);
  return person.page.locator("[data-wallet=account]");
}

step("a creator registers, and funds its gateway", async () => {
  await fund(keys.creator, "50");
  // The buyer's account does not exist yet, and its share is too small to open it. So that is credited.
  const prepared = await prepare(keys.creator.id, ...source, "--price", "0.005", "--wallet", keys.buyer.address);
  tool = prepared.tool_id;
  await creator.page.goto(prepared.link ?? "");
  await creator.connect("Creator");
  await creator.press("Register it");
  await creator.sign(/Publish the functions.*Network fee At most [\d.]+ USDC/);
  await shows(creator.dialog, "Register the tool");
  await creator.signs(/which is not the owner's account.*Swap At most [\d.]+ USDC, for the [\d.]+ UNIT/, /It is registered/);
  await onSale(tool);
  await shows(await visitAccount(creator, keys.creator), /USDC and 0 UNIT/);
});

step("a call is paid, and a credit is withdrawn", async () => {
  await creator.page.goto(`/tools/${tool}`);
  const forecast = await creator.tries("forecast");
  await forecast.getByLabel("city").fill("Oslo");
  await creator.press("Pay 0.005 USDC and call");
  await creator.sign(/Price 0.005 USDC.*Swap At most/);
  await shows(forecast.locator(".answer"), "Clear: Oslo");
  await creator.submit("Change the price", { "New price of a call": "0.0000001" });
  await creator.isTold(/must be a multiple of 0.000001 USDC/);

  await fund(keys.buyer, "30");
  await visitAccount(buyer, keys.buyer);
  await buyer.connect("Buyer");
  await buyer.press("Withdraw your credit of 0.00475 USDC");
  await buyer.signs(/You get 0.00475 USDC/, /Your credit is in your account/);
  assert.equal((await rest(`accounts/${keys.buyer.address}`)).credit, "0");
});

step("a buyer opens a chequebook that an agent pays from, and tops it up", async () => {
  const { ss58 } = await toolbooth<{ ss58: string }>(["key", "new", "agent"]);
  const open = (Deposit: string, Bond: string) =>
    buyer.submit("Open a chequebook", { "Agent's public key": ss58, Deposit, Bond });
  await open("29.9", "");
  await buyer.isTold(/too little: it has [\d.]+ USDC to spend, and this needs about 30\.\d+ USDC/);
  await open("20", "15");
  const said = await buyer.signs(/For calls 5 USDC As a bond 15 USDC.*Swap At most/, /Chequebook \d+ is open/);
  chequebook = /Chequebook (\d+)/.exec(said)?.[1] ?? "";

  const call = ["call", tool, "forecast", "--args", '{"city":"Bergen"}', "--chequebook", chequebook, "--signer", "agent"];
  assert.match(JSON.stringify(await toolbooth(call)), /Clear: Bergen/);
  await buyer.page.goto(`/chequebooks/${chequebook}`);
  await buyer.submit("Top it up", { Deposit: "1" });
  await buyer.signs(/For calls 0.8 USDC As a bond 0.2 USDC/, /It is topped up/);
  assert.equal((await rest(`chequebooks/${chequebook}`)).bond, "15200000000000000000");
});

step("chequebooks are closed, and a bond comes back once its bounced cheque is paid", async () => {
  await cheat.page.goto(`/chequebooks/${stack.bounced}`);
  await cheat.connect("Cheat");
  for (const person of [buyer, cheat]) {
    await person.press("Close it");
    await person.signs(/Sellers have 24 hours to claim/, /It is closing/);
  }
  await buyer.press("Take back the rest");
  await buyer.isTold(/The close delay is not over.* Nothing was paid/);

  const { close_delay } = await rest<{ close_delay: number }>("status");
  const { reclaim_block } = await rest<{ reclaim_block: number }>(`chequebooks/${stack.bounced}`);
  await rpc("dev_advanceTime", close_delay);
  await eventually("the delay is over", async () => {
    await rpc("engine_createBlock", true, false, null);
    return Number((await rpc<{ number: string }>("chain_getHeader")).number) >= reclaim_block;
  }, 0);

  await buyer.press("Take back the rest");
  await buyer.signs(/You get back 2[01][\d.]* USDC/, /What was left is back in your account/);
  await cheat.press("Take back the rest");
  await cheat.signs(/You pay 0.5 USDC to owed, for a bounced cheque You get back 2 USDC/, /the bond is back/);
  const closed = await rest(`chequebooks/${stack.bounced}`);
  assert.deepEqual([closed.status, closed.claimed, closed.refund], ["closed", "1500000000000000000", "2000000000000000000"]);
});
