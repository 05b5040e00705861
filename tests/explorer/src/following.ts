// Pages that stay open while a registry gets its first tools and payments.

import assert from "node:assert/strict";

import "./empty.js";
import { buyer, names, sees, stack, story, texts, toolbooth, visit } from "./browser.js";

/** Runs `gateway add`, and gives the tool's id. */
async function add(...words: string[]) {
  const { stdout } = await toolbooth("gateway", "add", "--json", ...words);
  return (JSON.parse(stdout) as { tool_id: string }).tool_id;
}

story(
  "the empty page's command makes a first tool, and the page follows after a refused feed",
  async (page) => {
    await page.route("/v1/events", (route) => route.fulfill({ status: 503 }), { times: 1 });
    await visit(page, "/");
    const footer = await page.locator("#head").innerText();
    await sees(page, "#feed", "Live");

    const [, ...words] = (await page.locator("#results .command code").innerText()).split(" ");
    await toolbooth(...words);
    await sees(page, "#count", /^1 tool$/);
    assert.deepEqual(await names(page), ["text_stats"]);
    assert.notEqual(await page.locator("#head").innerText(), footer);
  },
  { expected: /status of 503/ },
);

story("a tool's page follows its price and its state, and so do its commands", async (page) => {
  const id = await add("text_stats", "--price", "2", "--wallet", stack.wallet);
  await page.goto(`/tools/${id}`);
  await sees(page, "#commands", "--deposit 200 --max-price 2");
  const [, ...deposit] = (await page.getByText("channel open").innerText()).split(" ");

  await visit(page, "/activity");
  await toolbooth("update", id, "--price", "3");
  await page.goBack();
  await sees(page, "#price .big", /^\s*3 /);
  await sees(page, "#revisions", /Price\s*2 \w+ → 3 /i);
  await assert.rejects(toolbooth(...deposit), /above the limit of 2/);

  await toolbooth("pause", id);
  await sees(page, "#summary .callout", "has paused it");
  assert.deepEqual(await texts(page.locator(".command code")), [`toolbooth show ${id}`]);
});

story("an account's page follows its first payment, however small", async (page) => {
  const tiny = await add("--native", "keccak256", "--price", "0.000002", "--wallet", stack.owner);
  await visit(page, `/accounts/${stack.owner}`);
  await buyer(`toolbooth pay ${tiny}`);

  await sees(page, "#earned-tools tbody tr", /keccak256[^]*0.0000019 /);
  await sees(page, ".chart figcaption", "micro-");
  assert.deepEqual(await texts(page.locator(".marks span")), ["2", "1", "0"]);
});
