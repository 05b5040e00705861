import assert from "node:assert/strict";

import { names, sees, stack, story, texts, visit } from "./browser.js";

const { weather, huge, sleepy, malformed } = stack.tools;

story(
  "a tool's page has its price, functions, history and commands",
  async (page) => {
    await visit(page, `/tools/${weather}`);
    const rows = async (selector: string) => (await texts(page.locator(selector))).join("; ");
    assert.match(await rows("#price dl div"), /^Creator, 95% 0.2375 \w+; Treasury, 5% 0.0125 /);
    assert.match(await rows("#liveness dl div"), /due in 2[34] hours; Calls 9; Payers 1; .* 3 /);
    await page.locator(".functions summary", { hasText: "get_forecast" }).click();
    assert.deepEqual(await texts(page.locator(".parameters div")), [
      "city string, required Where to look",
      "at integer | null",
      'unit Unit (string) One of "C", "F" Default "C"',
      "units array of Unit (string)",
    ]);
    assert.match(await rows("#payments tbody tr"), /paid directly 1 \w+ 0.95 \w+ 0.05 \w+$/);
    await sees(page, "#commands .label", /costs 0.25 \w+, and the chain's fee of about 0.04\d* \w+ /);
    await sees(page, "#commands code", /channel open \S+ --deposit 25 --max-price 0.25$/);
    assert.match(await rows("#revisions li"), /^Revision 2 .* Price 1 \w+ → 0.25 \w+; Registered/);
    assert.match(await rows("#payments tbody tr"), /8 calls, on channel 1 2 .*; .*paid directly 1 /);
    assert.match(await rows("#channels tbody tr"), /^1 Closed \S+ 8 2 \w+ 5 /);

    await page.getByRole("button", { name: "Copy" }).first().click();
    await sees(page, "#notice", "Copied");
    assert.equal(
      await page.evaluate(() => navigator.clipboard.readText()),
      `toolbooth call ${weather} get_forecast --args '{"city":""}' --max-price 0.25`,
    );
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);

story("a function with a price of its own shows that, on its page and in search", async (page) => {
  await visit(page, `/tools/${weather}`);
  await sees(page, "#price", /0.25 [^]*the most that a call costs[^]*from 0.05 /);
  const prices = await texts(page.locator(".functions summary .money"));
  assert.match(prices.join("; "), /^0.05 \w+; 0.25 \w+$/);

  await visit(page, "/?q=stations");
  await sees(page, ".cards .price", /^\s*0.05 \w+\s*$/);
  await visit(page, "/?category=science&price=0.05");
  await sees(page, ".cards .price", /0.05 \w+ to 0.25 /);
});

story("a tool that cannot be called says why, and a huge one is cut short", async (page) => {
  await visit(page, `/tools/${sleepy}`);
  await sees(page, ".callout", "no heartbeat for 24 hours");
  assert.deepEqual(await texts(page.locator(".command code")), [`toolbooth show ${sleepy}`]);
  await visit(page, `/tools/${malformed}`);
  await sees(page, ".callout", "This record is malformed");
  await sees(page, "#revisions", "This revision was invalid");
  assert.deepEqual(await texts(page.locator("#revisions dt")), ["Price"]);
  await visit(page, `/tools/${huge}`);
  assert.equal(await page.locator(".functions > details").count(), 200);
  await sees(page, "#commands code", `toolbooth call ${huge} FUNCTION `);
  await sees(page, "#functions", /too large to show whole[^]*has 5 more/);
});

story("a creator's page charts the earnings of the wallet that is paid", async (page) => {
  await visit(page, `/creators/${stack.owner}`);
  assert.equal((await names(page))[0], "weather");
  await page.locator(`#earnings a[href="/creators/${stack.wallet}"]`).click();
  await sees(page, "#tools", "owns no tools");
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
    for (const path of [...tools, `/creators/${stack.owner}`, "/creators", "/activity", "/"]) {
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
  "a phone shows the price under a long right-to-left text, every column, and the filter in force",
  async (page) => {
    await visit(page, `/tools/${huge}`);
    const lead = page.locator(".lead");
    assert.equal(await lead.evaluate((one) => getComputedStyle(one).direction), "rtl");
    assert.doesNotMatch(await lead.innerText(), /U\+/);
    const price = await page.locator("#price .big").boundingBox();
    assert(price && price.y + price.height < 700, JSON.stringify(price));

    await visit(page, `/tools/${weather}`);
    assert.equal(await page.locator("th:visible").count(), await page.locator("th").count());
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
