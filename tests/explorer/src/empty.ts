// A registry with no tools, and pages that do not exist.

import assert from "node:assert/strict";

import { sees, stack, story, visit } from "./browser.js";

story("each empty page says what would fill it", async (page) => {
  await visit(page, "/");
  await sees(page, "#results", "toolbooth gateway add");
  await sees(page, "#news", "Nothing lately");
  await visit(page, "/creators");
  await sees(page, "main", "Nobody has been paid yet");
  await visit(page, `/accounts/${stack.owner}`);
  await sees(page, "main", "owns no tool, has been paid nothing, and has bought nothing");
});

story(
  "a wrong link gets a real error, and a way on",
  async (page) => {
    for (const path of ["/tools/weather", "/tools/%FF", "/accounts/nobody", "/tool/7", "/tools/"]) {
      await visit(page, path, 404);
    }
    await visit(page, "/creators?cursor=nonsense", 400);
    await visit(page, `/tools/${crypto.randomUUID()}`, 404);
    await sees(page, "main", "no tool has the id");
    await page.getByRole("link", { name: "Search the registry" }).click();
    await page.waitForURL("/");
  },
  { expected: /status of 40[04]/ },
);

story(
  "the policy stops what is inline, and the console says so",
  async (page) => {
    await visit(page, "/");
    const reported = page.waitForEvent("console", (message) => message.type() === "error");
    await page.evaluate(() => {
      document.body.setAttribute("style", "color: red");
    });
    assert.match((await reported).text(), /Content Security Policy/);
    await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
  },
  { expected: /Content Security Policy|TrustedHTML/ },
);
