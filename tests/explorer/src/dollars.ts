// A registry that is priced in USDC, with one chequebook that has paid the weather tool.

import assert from "node:assert/strict";

import { sees, stack, story, texts, toolbooth, visit } from "./browser.js";

const { weather } = stack.tools;

story("a payment leads to its chequebook, whose page follows the chain", async (page) => {
  await visit(page, `/tools/${weather}`);
  await sees(page, "#payments tbody tr", /3 calls, from chequebook 1\s+3 USDC\s+2.85 USDC/);
  await page.getByRole("link", { name: "chequebook 1", exact: true }).click();

  await sees(page, "#tools tbody tr", /weather\s+3\s+3 USDC/);
  assert.deepEqual(await texts(page.locator("#chequebook dd")), ["5 USDC", "2 USDC", "3 USDC"]);
  await sees(page, "#feed", "Live");
  await toolbooth("chequebook", "close", "1", "--signer", "//Bob");
  await sees(page, "#chequebook", "Its payer can take the rest back");
});

story("prices and activity are in dollars, and no such chequebook is a page", async (page) => {
  await visit(page, "/");
  await sees(page, ".cards", "USDC");
  await sees(page, ".cards .facts", /1 payer\s+at gateway.example\s+added /);
  await sees(page, "#news li", /Chequebook 1\s+8 USDC\s+Opened/);
  await visit(page, "/chequebooks/2", 404);
}, { expected: /404/ });
