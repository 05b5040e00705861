// Each engine treats a form its own way when its reader goes back: Firefox puts old values back, and
// WebKit resets the form.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";

import { launch } from "puppeteer-core";

import { DEADLINE_MS, eventually, findProgram, stack } from "./stack.js";
import { launchWebKit } from "./webkit.js";

type Browser = Awaited<ReturnType<typeof launchWebKit>>;

async function launchFirefox(): Promise<Browser> {
  const browser = await launch({
    browser: "firefox",
    executablePath: findProgram("FIREFOX", "firefox-esr"),
    timeout: DEADLINE_MS,
    // With no names to look up, it reaches nothing but the addresses that it is given.
    extraPrefsFirefox: { "network.dns.disabled": true, "network.proxy.type": 0 },
  });
  const page = (await browser.pages())[0] ?? (await browser.newPage());
  page.setDefaultTimeout(DEADLINE_MS);
  return { goto: (url) => page.goto(url), evaluate: (code) => page.evaluate(code), close: () => browser.close() };
}

/** The address, what the form would send, the number of results, and the state of the feed. */
function read() {
  const form = document.querySelector<HTMLFormElement>("#search:not([aria-busy])");
  const fields = [...new FormData(form ?? undefined)].filter(([, value]) => value) as string[][];
  const [count, state] = ["#count", "#feed"].map((id) => document.querySelector(id)?.textContent);
  return [location.search, new URLSearchParams(fields).toString(), count, state];
}

function enter(selector: string, value: string) {
  const field = document.querySelector<HTMLInputElement>(selector);
  if (!field) throw new Error(`no ${selector}`);
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

async function goesBack(context: TestContext, browser: Browser) {
  context.after(browser.close);
  const run = <Values extends string[]>(code: (...values: Values) => unknown, ...values: Values) =>
    browser.evaluate(`(${code.toString()})(...${JSON.stringify(values)})`);
  const click = (selector: string) => run((it) => document.querySelector<HTMLElement>(it)?.click(), selector);
  const back = () => browser.evaluate("void setTimeout(() => history.back())");
  const shows = (query: string, count: string) =>
    eventually(async () => {
      assert.deepEqual(await run(read), [`?${query}`, query, count, "Live"]);
    });

  await browser.goto(`${stack.url}/?q=filler`);
  await shows("q=filler", "22 tools");
  await run(enter, "#q", "weather filler");
  await shows("q=weather+filler", "23 tools");
  await run(enter, "#max-price", "2");
  await run(enter, "#sort", "name");
  await shows("q=weather+filler&price=2&sort=name", "23 tools");

  await click(".cards h3 a");
  await eventually(async () => {
    assert.equal(await browser.evaluate("document.querySelector('#price') && document.readyState"), "complete");
  });
  await back();
  await shows("q=weather+filler&price=2&sort=name", "23 tools");
  await click("input[name=category][value=science]");
  await shows("q=weather+filler&price=2&category=science&sort=name", "1 tool");
  await back();
  await shows("q=weather+filler&price=2&sort=name", "23 tools");
}

void test("in Firefox, going back shows the list and the filters of the address", async (context) => {
  await goesBack(context, await launchFirefox());
});

void test("in WebKit, going back shows the list and the filters of the address", async (context) => {
  await goesBack(context, await launchWebKit());
});
