// A creator and a buyer with browser wallets, in a registry that is priced in the chain's token.

import assert from "node:assert/strict";

import { Bytes, Option } from "@polkadot-api/substrate-bindings";
import { fromHex } from "@polkadot-api/utils";
import type { MetadataDef } from "@polkadot/extension-inject/types";
import type { SignerPayloadJSON } from "@polkadot/types/types";
import { signatureVerify } from "@polkadot/util-crypto";

import { Extrinsic } from "../src/chain/extrinsic.js";
import { Runtime } from "../src/chain/runtime.js";
import { injectedWallet } from "../src/chain/wallets.js";
import { Person, shows, step } from "./browser.js";
import { Extension } from "./extension.js";
import { eventually, onSale, prepare, rest, rpc, stack, startService, toolbooth } from "./stack.js";

const keys = { creator: new Extension("Creator"), buyer: new Extension("Buyer", undefined, "ed25519") };
const [creator, buyer] = [await Person.with(keys.creator), await Person.with(keys.buyer)];
const { source, paths } = await startService(250);
const terms = [...source, "--price", "0.25", "--function-price", "motto=0", "--wallet", keys.creator.id];
let tool = "";

const payments = async () => (await rest<{ items: unknown[] }>(`payments?payer=${keys.buyer.id}`)).items.length;

async function reprice(price: string) {
  await creator.submit("Change the price", { "New price of a call": price });
  await creator.signs(new RegExp(`Price ${price} UNIT a call`), /The price is changed/);
  await onSale(tool);
}

step("an owner signs the registration that a gateway with no key has prepared", async () => {
  await toolbooth(["fund", keys.creator.id, "--amount", "100"]);
  const first = await prepare(keys.creator.id, ...terms);
  const { tool_id, link = "" } = await prepare(keys.creator.id, ...terms, "--job-timeout", "5m");
  assert.equal(tool_id, first.tool_id, "a second link leaves no approval behind");
  tool = tool_id;

  await buyer.page.goto(link.slice(0, -20));
  await shows(buyer.page.locator("main"), "This link is cut short");
  await buyer.page.goto("/");
  await buyer.connect("Buyer");
  await buyer.page.goto(link);
  await buyer.press("Register it");
  await buyer.isTold(new RegExp(`This link is for the account ${keys.creator.address}.* Nothing was paid`));

  await creator.page.goto(link);
  await shows(creator.page.locator("main"), "forecast, motto, stations");
  await creator.connect("Creator");
  await creator.press("Register it");
  await creator.sign(/Publish the functions/);
  await shows(creator.dialog, "Register the tool");
  keys.creator.refuseNext();
  await creator.signs(/Price 0.25 UNIT a call/, /Your wallet did not sign: Cancelled\. Nothing was paid/);
  await creator.page.reload();
  await creator.press("Register it");
  await creator.signs(/the owner's account.*You send the operator [\d.]+ UNIT/, /It is registered/);
  assert.equal(keys.creator.signatures, 2, "the functions are uploaded once");

  const record = await toolbooth(["show", tool]);
  assert.deepEqual([record.owner, record.job_timeout_secs, (record.functions as unknown[]).length], [keys.creator.address, 300, 3]);
  assert.match(String(record.receipt_key), /^did:key:/);
  await onSale(tool);
  assert.equal((await prepare(keys.creator.id, "weather")).link, undefined, "nothing is left to sign");
});

step("with no wallet, a free function answers in plain text, and a paid one says what is missing", async () => {
  const visitor = await Person.with();
  const { page } = visitor;
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  const status = await rest("status");
  await page.route("**/v1/status", (route) => route.fulfill({ json: { ...status, is_dev: false } }));
  await page.goto(`/tools/${tool}`);

  const motto = await visitor.tries("motto");
  await visitor.press("Call for free", motto);
  assert.equal(await motto.locator(".answer").innerText(), "<img src=x onerror=alert(1)>[U+202E]gnp.exe");
  const forecast = await visitor.tries("forecast");
  await forecast.getByLabel("city").fill("Oslo");
  await visitor.press("Pay 0.25 UNIT and call");
  await visitor.isTold(/This browser has no Polkadot wallet/);
  assert.deepEqual(requests.filter((url) => url.endsWith("/chain.js")), []);
  await page.context().close();
});

step("too little money, bad arguments, a refusal and a new price each cost nothing", async () => {
  await Promise.all([buyer.page.goto(`/tools/${tool}`), creator.page.goto(`/tools/${tool}`)]);
  const forecast = await buyer.tries("forecast");
  await forecast.getByLabel("city").fill("Oslo");
  await buyer.press("Pay 0.25 UNIT and call");
  await buyer.isTold(/too little: it has 0 UNIT to spend, and this needs about 0\.\d+ UNIT.* Nothing was paid/);
  await toolbooth(["fund", keys.buyer.id, "--amount", "10"]);

  await forecast.getByLabel("days").fill("9");
  await buyer.press("Pay 0.25 UNIT and call");
  await buyer.isTold(/The gateway says: .*days.* Nothing was paid/);
  await forecast.getByLabel("days").fill("2");
  keys.buyer.refuseNext();
  await buyer.press("Pay 0.25 UNIT and call");
  await buyer.signs(/Price 0.25 UNIT/, /Your wallet did not sign: Cancelled\. Nothing was paid/);

  keys.buyer.whileAsked = () => reprice("0.5");
  await buyer.press("Pay 0.25 UNIT and call");
  await buyer.signs(/Price 0.25 UNIT/, /The price has changed from 0.25 UNIT to 0.5 UNIT.* Nothing was paid/);
  assert.equal(await rpc("system_accountNextIndex", keys.buyer.id), 0);

  await forecast.getByLabel("unit").selectOption("F");
  await buyer.press("Pay 0.5 UNIT and call");
  await buyer.sign(/Tool weather Function forecast Sold at 127.0.0.1:\d+ Price 0.5 UNIT/);
  await shows(forecast.locator(".answer"), "Clear: Oslo 2 F");
});

step("reloads while paying lose nothing, and a failed call's payment buys the next", async () => {
  const { page } = buyer;
  let isLosing = true;
  let lost = 0;
  await page.routeWebSocket(/^ws:/, (socket) => {
    const node = socket.connectToServer();
    socket.onMessage((message) => {
      if (isLosing && String(message).includes("author_submitExtrinsic")) lost += 1;
      else node.send(message);
    });
  });
  let held = 0;
  await page.route(`${stack.gateway}/**`, (route) => ("payment-signature" in route.request().headers() ? (held += 1) : route.continue()));
  await page.reload();
  const forecast = await buyer.tries("forecast");
  await forecast.getByLabel("city").fill("Atlantis");
  await buyer.press("Pay 0.5 UNIT and call");
  await buyer.sign();

  // Before the node has the transaction, and then before the gateway has the payment.
  await eventually("it is sent", () => Promise.resolve(lost > 0));
  isLosing = false;
  await page.reload();
  await buyer.isTold(/Your payment is final/);
  await eventually("it is shown", () => Promise.resolve(held > 0));
  await page.goto("/");
  await page.unrouteAll();
  await page.goto(`/tools/${tool}`);
  await shows(forecast, /404.*Your payment was not charged/);

  await buyer.tries("forecast");
  await forecast.getByLabel("city").fill("Bergen");
  await buyer.press("Call with the payment that you kept");
  await shows(forecast.locator(".answer"), "Clear: Bergen");
  await page.reload();
  await buyer.press("Show the answer that you paid for");
  await shows(forecast.locator(".answer"), "Clear: Bergen");
  assert.equal(await payments(), 2);
});

step("a buyer rates what it bought", async () => {
  await buyer.press("Buyer");
  await buyer.dialog.getByRole("link").click();
  await buyer.press("4 of 5 stars");
  await buyer.signs(/Tool weather Rating 4 of 5 stars/, /Your rating is recorded/);
  await buyer.page.getByRole("button", { name: "4 of 5 stars", pressed: true }).waitFor();
  assert.deepEqual((await rest(`tools/${tool}`)).rating, { stars: 4, raters: 1, volume: "1000000000000000000" });
});

step("a change of routes is approved only once its link is signed", async () => {
  delete paths["/stations"];
  const { link = "" } = await prepare(keys.creator.id, "weather", "--refresh", "--job-timeout", "0");
  const motto = () => fetch(`${stack.gateway}/tools/${tool}/call/motto`, { method: "POST", body: "{}" });
  assert.equal((await motto()).status, 200);
  await creator.page.goto(link);
  await creator.press("Update it");
  await creator.sign(/Publish the functions/);
  await shows(creator.dialog, "Update the tool");
  await creator.signs(/Price 0.5 UNIT/, /It is updated/);
  assert.equal((await prepare(keys.creator.id, "weather", "--refresh", "--job-timeout", "0")).link, undefined);
  await eventually("it is served again", async () => (await motto()).ok);
  const record = await toolbooth(["show", tool]);
  assert.deepEqual([record.job_timeout_secs, (record.functions as unknown[]).length], [undefined, 2]);
  await assert.rejects(prepare(keys.creator.id, "weather", "--job-timeout", "24h"), /JobTimeoutTooLong/);
});

step("an owner pauses, resumes, redirects and hands over, and the new owner accepts", async () => {
  await creator.page.goto(`/tools/${tool}`);
  await creator.press("Pause");
  await creator.signs(/Nobody can pay/, /It is paused/);
  await creator.press("Resume");
  await creator.signs(/paid and called again/, /It is resumed/);

  await creator.submit("Change the payout wallet", { "New payout wallet": new Extension("Unknown").id });
  await creator.isTold(/The chain does not know that payout wallet yet/);
  await creator.submit("Change the payout wallet", { "New payout wallet": ` ${keys.buyer.address} ` });
  await creator.signs(new RegExp(keys.buyer.address), /The payout wallet is changed/);
  assert.equal((await rest(`tools/${tool}`)).creator_wallet, keys.buyer.address);

  await creator.submit("Hand it over", { "New owner": keys.buyer.id });
  await creator.signs(/What is not claimed when they accept goes to them/, /It is offered/);
  await buyer.page.goto(`/tools/${tool}`);
  await buyer.submit("Accept it");
  await buyer.signs(/You own it/, /It is yours/);
  assert.equal((await rest(`tools/${tool}`)).owner, keys.buyer.address);
});

step("a wallet is told of an extension that it does not know, as on Paseo", async () => {
  const metadata = Option(Bytes()).dec(await rpc<string>("state_call", "Metadata_metadata_at_version", "0x10000000"));
  assert(metadata);
  const runtime = new Runtime({ specVersion: 1, transactionVersion: 1 }, metadata);
  const { extensionsByVersion } = runtime.metadata.extrinsic;
  extensionsByVersion[0] = extensionsByVersion[1] ?? [];
  const [extension, genesis] = [new Extension("Paseo"), `0x${"ab".repeat(32)}`];
  const injected = {
    accounts: { get: () => Promise.resolve([]) },
    signer: { signPayload: (payload: object) => extension.signPayload(payload as SignerPayloadJSON) },
    metadata: { provide: (definition: object) => Promise.resolve(extension.provide(definition as MetadataDef)) },
  };
  const wallet = await injectedWallet({ enable: () => Promise.resolve(injected) }, genesis);

  const birth = { hash: `0x${"cd".repeat(32)}`, number: 5000 };
  const signer = { id: extension.id, bytes: new Uint8Array(32) };
  const extrinsic = new Extrinsic(runtime, signer, fromHex("0x000000"), { genesis, birth, period: 1024, nonce: 70 });
  const signature = await wallet.sign(extrinsic, { chain: "Paseo", tokenSymbol: "PAS", tokenDecimals: 10 });
  assert(extrinsic.json.signedExtensions.includes("RestrictOrigins"));
  assert(signatureVerify(extrinsic.payload(), signature, extension.id).isValid);
});
