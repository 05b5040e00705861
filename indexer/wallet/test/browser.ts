// One Chromium, and a person who uses the pages in it.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { after, test } from "node:test";

import { type Locator, type Page, chromium } from "playwright-core";

import type { Extension } from "./extension.js";
import { DEADLINE_MS, stack } from "./stack.js";

const name = process.env.CHROMIUM ?? "chromium";
const executablePath = (process.env.PATH ?? "").split(delimiter).map((folder) => resolve(folder, name)).find(existsSync);
assert(executablePath, `${name} is not on PATH: install it, or set CHROMIUM to its path`);
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
after(() => browser.close());

const problems: string[] = [];
let hasFailed = false;

/** A part of one story. It fails on any exception, alert or breach of the content security policy in a page. */
export function step(name: string, work: () => Promise<void>) {
  void test(name, async (context) => {
    if (hasFailed) {
      context.skip("an earlier step failed");
      return;
    }
    try {
      await work();
      assert.deepEqual(problems, []);
    } catch (error) {
      hasFailed = true;
      for (const page of browser.contexts().flatMap((it) => it.pages())) {
        console.error(page.url().slice(0, 100), await page.locator("[data-wallet]").allInnerTexts(), problems);
      }
      throw error;
    }
  });
}

export class Person {
  readonly dialog: Locator;

  private constructor(readonly page: Page) {
    this.dialog = page.getByRole("dialog");
  }

  /** With a browser profile of their own. */
  static async with(extension?: Extension): Promise<Person> {
    const context = await browser.newContext({ baseURL: stack.url });
    context.setDefaultTimeout(DEADLINE_MS);
    await extension?.install(context);
    const page = await context.newPage();
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(`an alert: ${dialog.message()}`));
    // A gateway's 402 is logged as a failure to load.
    page.on("console", (it) => it.type() === "error" && !it.text().startsWith("Failed to load") && problems.push(it.text()));
    return new Person(page);
  }

  async press(name: string | RegExp, within: Page | Locator = this.page) {
    await within.getByRole("button", { name, exact: true }).click();
  }

  async connect(account: string, wallet = "polkadot-js") {
    await this.press("Connect wallet");
    await this.press(wallet);
    await this.press(new RegExp(`^${account} `), this.dialog);
    await this.dialog.waitFor({ state: "detached" });
  }

  /** Fills in a form that is folded under `title`, and asks to review it. */
  async submit(title: string, values: Record<string, string> = {}) {
    const folded = this.page.locator("[data-wallet] details").filter({ hasText: title });
    if ((await folded.getAttribute("open")) === null) await folded.locator("summary").click();
    for (const [label, value] of Object.entries(values)) await folded.getByLabel(label, { exact: true }).fill(value);
    await this.press("Review", folded);
  }

  /** Signs what the dialog shows, which must match each of `terms`. */
  async sign(...terms: RegExp[]) {
    const text = await this.settled();
    for (const term of [...terms, /Network fee At most [\d.]+ \w+/]) assert.match(text, term);
    await this.press("Sign", this.dialog);
  }

  /** Reads the dialog's last word, and closes it. */
  async isTold(sentence: RegExp) {
    const text = await this.settled();
    assert.match(text, sentence);
    await this.press("Close", this.dialog);
    await this.page.locator("[data-wallet] > [aria-busy]").first().waitFor({ state: "detached" });
    return text;
  }

  async signs(terms: RegExp, sentence: RegExp) {
    await this.sign(terms);
    return this.isTold(sentence);
  }

  /** The dialog's text, once it waits for nothing. */
  private async settled() {
    const text = await this.page.locator("dialog[open]:not(:has(.waiting))").innerText();
    return text.replace(/\s+/g, " ");
  }

  /** The place for trying a function, with its form open. */
  async tries(name: string): Promise<Locator> {
    const place = this.page.locator(`[data-wallet=try][data-function=${name}]`);
    await place.evaluate((element) => element.closest("details")?.setAttribute("open", ""));
    await this.press("Try it", place);
    await place.locator("form").waitFor();
    return place;
  }
}

/** Waits until `within` shows `text`. */
export async function shows(within: Locator, text: string | RegExp) {
  await within.filter({ hasText: text }).first().waitFor();
}
