import assert from "node:assert/strict";

import { sees, stack, story, texts, toolbooth, visit } from "./browser.js";

const { weather } = stack.tools;

story("activity and totals follow the chain, and can be paused", async (page) => {
  await visit(page, "/");
  await sees(page, "#news li", /weather\s+2 \w+\s+8 calls claimed/);
  await sees(page, "#news li", /weather\s+5 \w+\s+Channel opened/);
  await sees(page, "#news li", /weather\s+3 \w+\s+Refunded/);
  await sees(page, "#feed", "Live");
  await page.locator("#news a", { hasText: "weather" }).first().focus();

  await toolbooth("pay", weather, "--signer", "//Bob");
  await sees(page, "#news li:first-child", /weather\s+0.25 \w+\s+Paid call/);
  // One rendering can straddle a block, and so show its news before its totals.
  await sees(page, "#totals dd", "0.1625");
  assert.match((await texts(page.locator("#totals dd"))).join("; "), /^28; 3; 3.0875 \w+; 0.1625 /);
  await sees(page, "#news :focus", "weather");

  await page.getByRole("button", { name: "Live" }).click();
  await sees(page, "#feed", "Paused");
  await toolbooth("pause", stack.tools.huge);
  await page.getByRole("button", { name: "Paused" }).click();
  await sees(page, "#news li:first-child", /huge\s+Now paused/);
});

story("a payment appears on its tool's page", async (page) => {
  await visit(page, `/tools/${weather}`);
  await sees(page, "#feed", "Live");
  await toolbooth("pay", weather, "--signer", "//Ferdie");
  await sees(page, "#liveness div", /Payers\s*2/);
  await page.locator("#payments tbody tr").nth(3).waitFor();
  assert.equal(await page.locator("#payments tbody tr").count(), 4);
});
