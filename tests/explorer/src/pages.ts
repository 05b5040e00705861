import assert from "node:assert/strict";

import { names, rows, sees, stack, story, texts, visit } from "./browser.js";

const { weather, huge, sleepy, malformed } = stack.tools;

story(
  "a tool's page has its price, functions, history and commands",
  async (page) => {
    await visit(page, `/tools/${weather}`);
    assert.match(await rows(page, "#price dl div"), /^Creator, 95% 0.2375 \w+; Treasury, 5% 0.0125 /);
    assert.match(await rows(page, "#liveness dl div"), /due in 2[34] hours; Calls 9; Payers 1; .* 3 /);
    await page.locator(".functions summary", { hasText: "get_forecast" }).click();
    assert.deepEqual(await texts(page.locator(".parameters div")), [
      "city string, required Where to look",
      "at integer | null",
      'unit Unit (string) One of "C", "F" Default "C"',
      'units array of Unit (string) At most 2 items One of "C", "F"',
    ]);
    assert.match(await rows(page, "#payments tbody tr"), /paid directly by .* 1 \w+ 0.95 \w+ 0.05 \w+$/);
    await sees(page, "#commands .label", /costs 0.25 \w+, and the chain's fee of about 0.04\d* \w+ /);
    await sees(page, "#commands code", /channel open \S+ --deposit 25 --max-price 0.25$/);
    assert.match(await rows(page, "#revisions li"), /^Revision 2 .* Price 1 \w+ → 0.25 \w+; Registered/);
    await sees(page, "#revisions", /price of erase_stations\s*0.1 \w+ → 0.05 /i);
    assert.match(await rows(page, "#payments tbody tr"), /^8 calls, on channel 1 by [^;]* 2 \w+ 1.9 /);
    assert.match(await rows(page, "#channels tbody tr"), /^1 Closed of \S+ 8 2 \w+ 5 /);

    await page.locator("#command-call").getByRole("button", { name: "Copy" }).click();
    await sees(page, "#notice", "Copied");
    assert.equal(
      await page.evaluate(() => navigator.clipboard.readText()),
      `toolbooth call ${weather} get_forecast --args '{"city":"example"}' --max-price 0.25`,
    );
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);

story("a function with a price of its own shows that, on its page and in search", async (page) => {
  await visit(page, `/tools/${weather}`);
  await sees(page, "#price", /0.25 [^]*the most that a call costs[^]*from 0.05 /);
  const prices = await texts(page.locator(".functions summary .money"));
  assert.match(prices.join("; "), /^0.05 \w+; 0.25 \w+$/);

  // "Cheapest" goes by the lowest price, so that leads even where a dearer function matches.
  await visit(page, "/?q=rain+stations&sort=price");
  await sees(page, ".cards .match", /get_forecast\s+0.25 /);
  await sees(page, ".cards .match", /erase_stations\s+0.05 /);
  await sees(page, ".cards .price", /0.05 \w+ to 0.25 /);
});

story("a tool that cannot be called says why, and a huge one is cut short", async (page) => {
  await visit(page, `/tools/${sleepy}`);
  await sees(page, ".callout", "no heartbeat in time");
  assert.deepEqual(await texts(page.locator(".command code")), [`toolbooth show ${sleepy}`]);
  await visit(page, `/tools/${malformed}`);
  await sees(page, ".callout", "This record is malformed");
  await sees(page, "#revisions", "This revision was invalid");
  assert.deepEqual(await texts(page.locator("#revisions dt")), ["Price"]);
  await visit(page, `/tools/${huge}`);
  assert.equal(await page.locator(".functions > details").count(), 200);
  await sees(page, "#commands", "Choose one of its functions");
  await sees(page, "#functions", /too large to show whole[^]*has 6 more/);
});

story("a wallet's page charts what it was paid on each day", async (page) => {
  await visit(page, `/accounts/${stack.owner}`);
  assert.equal((await names(page))[0], "weather");
  await page.locator(`#wallets a[href="/accounts/${stack.wallet}"]`).click();
  await sees(page, "#received", "Paid to it");
  await page.getByRole("link", { name: "90 days" }).click();
  await sees(page, ".figures div", /Last 90 days\s*2.85 /);

  const [today, earlier, ...others] = await page.locator(".chart rect").all();
  assert(today && earlier && others.length === 0);
  assert.match((await today.textContent()) ?? "", /: 1.9 \w+ from 1 payment/);
  assert.equal(await today.getAttribute("height"), "95.00%");
  assert.equal(await earlier.getAttribute("height"), "47.50%");
  const [right, left] = [await today.boundingBox(), await earlier.boundingBox()];
  assert(left && right && left.x < right.x);

  await visit(page, "/creators");
  await sees(page, "tbody tr", /2\s+2.85 /);
});

story(
  "every page fits a phone",
  async (page) => {
    const tools = Object.values(stack.tools).map((id) => `/tools/${id}`);
    for (const path of [...tools, `/accounts/${stack.owner}`, "/creators", "/activity", "/"]) {
      await visit(page, path);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340, path);
    }
    await page.getByText("Filters", { exact: true }).click();
    await page.getByRole("radio", { name: "science" }).check();
    await sees(page, "#count", /^1 tool$/);
  },
  { viewport: { width: 340, height: 700 } },
);

story(
  "a phone shows the price under a long right-to-left text, and the filter in force",
  async (page) => {
    await visit(page, `/tools/${huge}`);
    const lead = page.locator(".lead");
    assert.equal(await lead.evaluate((one) => getComputedStyle(one).direction), "rtl");
    assert.doesNotMatch(await lead.innerText(), /U\+/);
    const price = await page.locator("#price .big").boundingBox();
    assert(price && price.y + price.height < 700, JSON.stringify(price));

    await visit(page, "/?category=Science");
    await sees(page, "#clear .tag", "Category: Science");
  },
  { viewport: { width: 340, height: 700 } },
);

story("the colours follow the system's", async (page) => {
  await visit(page, "/");
  const red = () => page.evaluate(() => /\d+/.exec(getComputedStyle(document.body).background)?.[0]);
  assert(Number(await red()) > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  assert(Number(await red()) < 50);
});
