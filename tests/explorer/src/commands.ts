// Tools that are sold at the test's own gateway, whose commands can therefore be run.

import assert from "node:assert/strict";

import { advanceTime, buyer, eventually, names, sees, stack, story, toolbooth, visit } from "./browser.js";

const { trips, offered, handed, restricted, closed } = stack.tools;

story("every command that a page prints works for a buyer with no deposit", async (page) => {
  const lines = new Set<string>();
  for (const [id, verbs, words] of [
    [trips, "call channel show", /0.05 USDC only from a deposit. Without one it costs the tool's full 0.25 /],
    [offered, "call show", /being handed over/],
    [handed, "show", /has a new owner, who has not added it to a gateway/],
    [restricted, "show", /only callers who have an API key/],
    [closed, "show", /admits no callers/],
  ] as const) {
    await visit(page, `/tools/${id}`);
    await sees(page, "#record", /Sold at\s*127.0.0.1/);
    await sees(page, "main", words);
    const printed = await page.locator(".command code").allTextContents();
    assert.equal([...new Set(printed.map((line) => line.split(" ")[1]))].join(" "), verbs, id);
    for (const line of printed) lines.add(line);
  }

  const calls = [...lines].filter((line) => line.startsWith("toolbooth call"));
  assert.deepEqual(calls.map((line) => line.split(" ")[3]), ["list_cities", "plan_trip", "echo", "echo"]);
  // A deposit would pay for the calls, so it comes after them.
  for (const line of new Set([...calls, ...lines])) await buyer(line);
});

story("results follow payments and handovers, and a close is followed to its end", async (page) => {
  await visit(page, "/?sort=volume");
  await sees(page, "#feed", "Live");
  assert.deepEqual((await names(page)).slice(0, 2), ["weather", "handed"]);
  await page.getByRole("link", { name: "closed" }).focus();
  await toolbooth("pay", closed);
  await sees(page, ".cards > li:first-child :focus", "closed");

  await toolbooth("transfer", closed, "--to", stack.buyer.address, "--force");
  await buyer(`toolbooth transfer ${closed} --accept`);
  await page.locator(`.cards > li:first-child [title="${stack.buyer.address}"]`).waitFor();

  await advanceTime(25 * 60 * 60);
  await eventually(async () => {
    await visit(page, "/chequebooks/1");
    assert.match(await page.locator("#chequebook").innerText(), /close delay ends, in \d+ blocks/);
  });
  const blocks = Number(/in (\d+) blocks/.exec(await page.locator("#chequebook").innerText())?.[1]);
  for (let block = 0; block < blocks; block++) await advanceTime(1);
  await page.evaluate(() => document.dispatchEvent(new Event("toolbooth:refresh")));
  await sees(page, "#chequebook", "The close delay is over, so the rest can go back");
  await toolbooth("sweep", "--all");
  await sees(page, "#chequebook", /It closed [^]*10 USDC went back to its payer/);
});
