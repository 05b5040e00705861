// The owner's two tools paid two wallets. It then handed one over, which was paid twice more.
// The payer has one chequebook that is closing, and one that bounced.

import assert from "node:assert/strict";

import type { Page } from "playwright-core";

import { names, rows, sees, stack, story, visit } from "./browser.js";

const { weather } = stack.tools;

const figures = async (page: Page) => (await rows(page, "#summary dd")).replaceAll(" USDC", "");

story("each account's page has its own money, and a handover moves none", async (page) => {
  await visit(page, `/creators/${stack.owner}`);
  assert.equal(await figures(page), "5; 4.75; 0.95; 0");
  assert.match(await rows(page, "#earned-tools tbody tr"), /^weather 2 3.8 USDC; handed now owned by \S+ 1 0.95 USDC$/);
  assert.match(await rows(page, "#wallets tbody tr"), /^0x\S+ 2 3.8 USDC; This account 1 0.95 USDC$/);
  await sees(page, "#earned .figures div", /Last 30 days\s*4.75 /);

  await page.locator("#wallets a").click();
  await page.waitForURL(`/accounts/${stack.wallet}`);
  assert.equal(await figures(page), "0; 0; 5.7; 0");
  assert.match(await rows(page, "#received-tools tbody tr"), /^weather .* 3.8 USDC; handed .* 1.9 USDC$/);

  await visit(page, `/accounts/${stack.heir}`);
  assert.equal(await figures(page), "1; 1.9; 0; 0");
  assert.deepEqual(await names(page), ["echo", "handed"]);
  await sees(page, "#offered", "echo");
});

story("a payment leads to its payer, and from there to what is not claimed and what is owed", async (page) => {
  await visit(page, `/tools/${weather}`);
  await sees(page, "#payments tbody tr", /3 calls, from chequebook 1[^]*3 USDC\s+2.85 USDC/);
  await sees(page, "#payments", "not claimed yet do not show");
  await page.locator(`#payments a[href="/accounts/${stack.payer}"]`).first().click();
  await sees(page, "#purchases", "What it buys");
  assert.equal(await figures(page), "0; 0; 0; 7");
  assert.match(await rows(page, "#purchase-list tbody tr"), /^weather Rated ★ 4 \d+ 4 USDC; handed 3 3 USDC$/);
  await sees(page, "#chequebook-2", "Its bond is held until 1 shortfall is paid");

  await page.getByRole("link", { name: "Chequebook 1" }).click();
  await sees(page, "#chequebook", /can still claim until its close delay ends, in 2[34] hours[^]*not claimed yet/);
  assert.equal(await rows(page, ".figures div"), "Claimed 3 USDC; Not claimed 5 USDC; Bond 5 USDC");
  await visit(page, "/chequebooks/2");
  await sees(page, ".callout", "still owes 1 tool. Its bond is held, and nobody gets it");
  assert.match(await rows(page, "#tools tbody tr"), /^weather \d+ 1 USDC 0.5 USDC$/);
  await visit(page, "/chequebooks/3", 404);
}, { expected: /404/ });

story("activity counts bonds, lists a bounce under its chequebook, and only ratings that count", async (page) => {
  await visit(page, "/activity");
  await sees(page, "#news li", /Chequebook 1\s+10 USDC\s+Opened, with 2 USDC of it as bond/);
  await sees(page, "#news li", /Chequebook 1\s+3 USDC\s+Topped up/);
  await sees(page, "#news li", /^\s*Chequebook 2\s+0.5 USDC\s+Bounced[^]*for weather/);
  assert.match(await rows(page, "#news .rated"), /^weather Rated 4 stars[^;]*$/);
});

story("a rating is shown with the money behind it, and filters and sorts", async (page) => {
  await visit(page, "/?sort=rating");
  assert.equal((await names(page))[0], "weather");
  await page.getByLabel("At least").fill("4");
  await sees(page, "#count", /^1 tool$/);
  await sees(page, ".cards .rating", "★ 4.0 from 1 payer who paid 4 USDC");
  await page.getByLabel("At least").fill("4.5");
  await sees(page, "#count", "0 tools");
  await visit(page, `/tools/${weather}`);
  assert.match(await rows(page, "#ratings tbody tr"), /^0x\S+ ★ 4 4 USDC$/);
});

story("no column of money is off the screen, on a phone or on a desk", async (page) => {
  const paths = [`/tools/${weather}`, `/accounts/${stack.owner}`, `/accounts/${stack.payer}`, "/chequebooks/2"];
  for (const path of paths) {
    await visit(page, path);
    for (const width of [340, 1280]) {
      await page.setViewportSize({ width, height: 700 });
      const cut = await page.locator("html, .table").evaluateAll((all) =>
        all.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id),
      );
      assert.deepEqual(cut, [], `${path} at ${String(width)}`);
    }
  }
});
