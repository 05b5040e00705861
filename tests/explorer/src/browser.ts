// One Chromium for all the stories, and what each of them is held to.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { type BrowserContextOptions, type Locator, type Page, chromium } from "playwright-core";

import { DEADLINE_MS, findProgram, stack } from "./stack.js";

export { advanceTime, buyer, eventually, stack, toolbooth } from "./stack.js";

const browser = await chromium.launch({
  executablePath: findProgram("CHROMIUM", "chromium"),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"],
});
after(() => browser.close());

interface Options extends BrowserContextOptions {
  /** The console errors that the story causes on purpose. */
  expected?: RegExp;
}

/**
 * A test with a page of its own. It fails on any console error, which is how Chromium reports a
 * breach of the content security policy, and on any exception, dialog or request to another host.
 */
export function story(name: string, steps: (page: Page) => Promise<void>, options: Options = {}) {
  void test(name, async () => {
    const context = await browser.newContext({ baseURL: stack.url, ...options });
    context.setDefaultTimeout(DEADLINE_MS);
    const problems: string[] = [];
    await context.route(
      (url) => url.origin !== (options.baseURL ?? stack.url),
      (route) => {
        problems.push(`a request to ${route.request().url()}`);
        return route.abort();
      },
    );
    const page = await context.newPage();
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`));
    page.on("console", (message) => {
      const text = message.text();
      if (message.type() === "error" && !options.expected?.test(text)) problems.push(text);
    });
    try {
      await steps(page);
      assert.deepEqual(problems, []);
    } finally {
      await context.close();
    }
  });
}

/** Goes to a page, which must have this status. */
export async function visit(page: Page, path: string, status = 200) {
  const response = await page.goto(path);
  assert.equal(response?.status(), status, path);
  assert.match(response.headers()["content-security-policy"] ?? "", /^default-src 'none'; /);
}

/** Waits until what `selector` finds holds `text`, and is visible. */
export async function sees(page: Page, selector: string, text: string | RegExp) {
  await page.locator(selector).filter({ hasText: text }).first().waitFor();
}

/** The text of each match, with its white space evened out. */
export async function texts(locator: Locator): Promise<string[]> {
  return (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
}

export const rows = async (page: Page, selector: string) => (await texts(page.locator(selector))).join("; ");

export const names = (page: Page) => texts(page.locator(".cards h3"));
