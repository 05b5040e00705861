// Firefox puts a form's old values back by itself when one goes back, which Chromium does not.

import assert from "node:assert/strict";
import { test } from "node:test";

import { launch } from "puppeteer-core";

import { DEADLINE_MS, findProgram, stack } from "./stack.js";

void test("going back with filters set shows the list and the filters of the address", async (context) => {
  const browser = await launch({
    browser: "firefox",
    executablePath: findProgram("FIREFOX", "firefox-esr"),
    timeout: DEADLINE_MS,
    // With no names to look up, it reaches nothing but the addresses that it is given.
    extraPrefsFirefox: { "network.dns.disabled": true, "network.proxy.type": 0 },
  });
  context.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(DEADLINE_MS);
  await page.setViewport({ width: 1280, height: 800 });

  const showing = async (count: string) => {
    await page.waitForFunction((text) => document.querySelector("#count")?.textContent.trim() === text, {}, count);
    return page.evaluate(() => {
      const [q, category] = ["[name=q]", "[name=category]:checked"].map(
        (selector) => document.querySelector<HTMLInputElement>(selector)?.value,
      );
      return [q, category, location.search, document.querySelector(".cards h3")?.textContent];
    });
  };
  const back = () => page.evaluate(() => { history.back(); });

  await page.goto(`${stack.url}/?q=filler`);
  const before = await showing("22 tools");
  await page.goto(`${stack.url}/?q=weather+filler`);
  await showing("23 tools");
  await page.$eval("input[name=category][value=science]", (choice) => { choice.click(); });
  const filtered = await showing("1 tool");
  assert.deepEqual([filtered[0], filtered[1], filtered[3]], ["weather filler", "science", "weather"]);

  await page.click(".cards h3 a");
  await page.waitForSelector("#price");
  await back();
  assert.deepEqual(await showing("1 tool"), filtered);
  await back();
  assert.deepEqual(await showing("22 tools"), before);
});
