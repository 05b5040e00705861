import assert from "node:assert/strict";

import { names, sees, stack, story, texts, visit } from "./browser.js";

story("results and facets follow the typing, and the URL keeps them", async (page) => {
  await visit(page, "/");
  await sees(page, "#count", "26 tools");
  await page.getByRole("searchbox").pressSequentially("rain");
  await sees(page, "#count", /^1 tool$/);
  assert.deepEqual(await texts(page.locator("#facet-category label")), ["Any", "science 1"]);
  await sees(page, ".cards .match", "get_forecast");
  await page.reload();
  assert.deepEqual(await names(page), ["weather"]);

  // However many answers came while it was typed, one step back undoes the search.
  await page.getByRole("searchbox").fill("filler");
  await sees(page, "#count", "22 tools");
  await page.getByRole("searchbox").fill("filler weather");
  await sees(page, "#count", "23 tools");
  await page.goBack();
  await sees(page, "#count", /^1 tool$/);
  assert.equal(await page.getByRole("searchbox").inputValue(), "rain");
});

story("the chosen value of a long facet is in view, and spaces around one do not count", async (page) => {
  await visit(page, "/?capability=skill-22");
  await page.waitForFunction(() => {
    const [list, chosen] = ["", " :checked"].map((part) =>
      document.querySelector(`#choices-capability${part}`)?.getBoundingClientRect(),
    );
    return list && chosen && chosen.top > list.top && chosen.bottom < list.bottom;
  });
  await visit(page, `/tools/${stack.tools.weather}`);
  await page.locator("a.tag", { hasText: "forecast" }).click();
  await sees(page, "#count", /^1 tool$/);
});

story("a facet narrows the results and keeps its other choices", async (page) => {
  await visit(page, "/");
  await page.getByRole("radio", { name: "science" }).check();
  await sees(page, "#count", /^1 tool$/);
  await sees(page, "#facet-category label", /testing\s+23/);
  await page.keyboard.press("ArrowUp");
  await page.waitForURL((url) => url.searchParams.get("category") !== "science");

  await page.getByRole("link", { name: "Clear filters" }).click();
  await sees(page, "#count", "26 tools");
  await page.getByLabel("At most").fill("0.04");
  await sees(page, "#count", "24 tools");
  await page.getByLabel("At most").fill("0.2");
  await sees(page, "#count", "25 tools");
});

story("a slow answer does not replace a later one", async (page) => {
  await visit(page, "/");
  const held = new Promise<() => Promise<void>>((resolve) => {
    void page.route("/?q=filler", (route) => {
      resolve(() => route.continue());
    });
  });
  await page.getByRole("searchbox").fill("filler");
  const release = await held;
  await page.getByRole("searchbox").fill("weather");
  await sees(page, "#count", /^1 tool$/);
  const late = page.waitForEvent("requestfinished", (request) => request.url().endsWith("filler"));
  await release();
  await late;
  await page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual(await names(page), ["weather"]);
});

story("the focus stays on a facet's choice, however fast it moves", async (page) => {
  await visit(page, "/");
  await page.locator("#facet-category input").first().focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  const chosen = await page.locator(":focus").inputValue();
  await page.waitForURL((url) => url.searchParams.get("category") === chosen);
  assert.equal(await page.locator(":focus:checked").inputValue(), chosen);
});

story("the list matches the address after going back past the skip link", async (page) => {
  await visit(page, "/?q=rain");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.waitForURL(/#main/);
  await page.getByRole("searchbox").fill("filler");
  await sees(page, "#count", "22 tools");
  await page.evaluate(() => {
    history.go(-2);
  });
  await sees(page, "#count", /^1 tool$/);
  assert.equal(await page.getByRole("searchbox").inputValue(), "rain");
});

story("the keyboard alone gets from the front page to a tool, however quick it is", async (page) => {
  await visit(page, "/");
  await page.keyboard.press("Tab");
  await sees(page, ":focus", "Skip to the content");
  await visit(page, "/?sort=newest");
  await page.keyboard.type("/weather");
  await page.keyboard.press("ArrowDown");
  await sees(page, "#count", /^1 tool$/);
  await sees(page, ".cards :focus", "weather");
  await page.keyboard.press("Enter");
  await page.waitForURL(`/tools/${stack.tools.weather}`);
});

story(
  "a search that finds nothing, or fails, says what to do",
  async (page) => {
    await visit(page, "/?q=sleepy&utm_source=ignored");
    await page.getByRole("link", { name: "Show 1 tool of another status" }).click();
    await sees(page, ".cards .state", "silent");

    await page.getByLabel("At most").fill("0,5");
    await sees(page, "[role=alert]", "write 0.25");
    await page.getByLabel("At most").clear();
    await page.getByRole("searchbox").fill(stack.tools.weather);
    await sees(page, `a.shortcut[href="/tools/${stack.tools.weather}"]`, "Open this tool");
    assert.deepEqual(await names(page), ["weather"]);

    await page.route("/?q=*", (route) => route.abort());
    await page.getByRole("searchbox").fill("rain");
    await sees(page, "#notice", "The indexer is not answering");
    assert.equal(await page.locator("#results").isVisible(), false);
    await page.unroute("/?q=*");
    await sees(page, "#results .cards", "weather");
    assert.equal(await page.locator("#notice").innerText(), "");
  },
  { expected: /status of 400|ERR_FAILED/ },
);

story(
  "search, filters and pages work with no script",
  async (page) => {
    await visit(page, "/");
    await page.getByRole("searchbox").fill("filler");
    await page.getByLabel("Order").selectOption("name");
    await page.getByRole("radio", { name: "testing" }).check();
    await page.getByRole("button", { name: "Sort" }).click();
    await page.waitForURL(/category=testing/);
    await sees(page, ".pager", "1 to 20");
    await page.getByRole("link", { name: "Next page" }).click();
    await page.waitForURL(/cursor=/);
    assert.deepEqual(await names(page), ["filler-21", "filler-22"]);
    await sees(page, ".pager", "21 to 22");
    await page.getByRole("link", { name: "Previous page" }).click();
    await sees(page, ".pager", /^\s*1 to 20/);
    assert.equal((await names(page))[0], "filler-01");
  },
  { javaScriptEnabled: false },
);
