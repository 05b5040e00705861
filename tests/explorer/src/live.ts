import assert from "node:assert/strict";

import { advanceTime, buyer, eventually, rows, sees, stack, story, toolbooth, visit } from "./browser.js";

const { weather } = stack.tools;

story("activity and totals follow the chain, and can be paused", async (page) => {
  await visit(page, "/");
  await sees(page, "#news li", /weather\s+2 \w+\s+8 calls claimed/);
  await sees(page, "#news li", /weather\s+5 \w+\s+Channel opened/);
  await sees(page, "#news li", /weather\s+3 \w+\s+Refunded/);
  await sees(page, ".masthead #feed", "Live");
  await page.locator("#news a", { hasText: "weather" }).first().focus();

  await buyer(`toolbooth pay ${weather}`);
  await sees(page, "#news li:first-child", /weather\s+0.25 \w+\s+Paid call/);
  // One rendering can straddle a block, and so show its news before its totals.
  await sees(page, "#totals dd", "0.1625");
  assert.match(await rows(page, "#totals dd"), /^28; 3; 3.0875 \w+; 0.1625 /);
  await sees(page, "#news :focus", "weather");

  await page.getByRole("button", { name: "Live" }).click();
  await sees(page, "#feed", "Paused");
  await toolbooth("pause", stack.tools.huge);
  await page.getByRole("button", { name: "Paused" }).click();
  await sees(page, "#news li:first-child", /huge\s+Now paused/);
});

story(
  "an update leaves what is typed, open, scrolled and focused, and the wallet's places",
  async (page) => {
    await visit(page, `/tools/${weather}`);
    await page.getByRole("searchbox").fill("half a wo");
    for (const name of ["erase_stations", "get_forecast"]) {
      await page.locator(".functions > details > summary", { hasText: name }).click();
    }
    await page.locator(".functions > [open] .more summary").click();
    await page.locator("pre:visible").evaluate((schema) => (schema.scrollTop = 60));
    await page.locator("#wallet-tool").evaluate((place) => (place.textContent = "mine"));
    await page.locator("#command-show button").focus();
    await page.locator("pre:visible").evaluate((schema) => {
      schema.scrollIntoView({ block: "start" });
    });
    const place = (await page.locator("pre:visible").boundingBox())?.y ?? NaN;

    // This takes away the command above the focused one, and adds a warning at the top.
    await toolbooth("transfer", weather, "--to", stack.wallet, "--force");
    await sees(page, "#summary .callout", "being handed over");
    assert.equal(await page.locator("#command-deposit").count(), 0);
    assert.equal(await page.getByRole("searchbox").inputValue(), "half a wo");
    assert.match(await rows(page, ".functions > [open] > summary"), /^get_forecast[^;]*$/);
    assert.equal(await page.locator("pre:visible").evaluate((schema) => schema.scrollTop), 60);
    assert(Math.abs(((await page.locator("pre:visible").boundingBox())?.y ?? NaN) - place) < 2);
    await sees(page, `#wallet-tool[data-offered-to="${stack.wallet}"]`, "mine");
    await page.keyboard.press("Enter");
    await sees(page, "#notice", "Copied");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), `toolbooth show ${weather}`);
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);

story("silence and age show with no event, and an emptied page says so", async (page) => {
  await page.clock.install();
  await visit(page, "/");
  await page.getByRole("link", { name: "Next page" }).click();
  await page.waitForURL(/cursor=/);
  await sees(page, "#feed", "Live");
  await advanceTime(2 * 24 * 60 * 60);
  await eventually(async () => {
    await page.clock.runFor(5_000);
    assert.match(await rows(page, "#results"), /This page is empty now/);
  });
  assert.match(await rows(page, "#news li:first-child"), /2 days ago/);

  await visit(page, "/");
  await sees(page, "#results", /No tool is active[^]*gone silent/);
  await toolbooth("heartbeat", weather);
  await sees(page, "#count", /^1 tool$/);
});
