import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { sees, stack, story, texts, visit } from "./browser.js";

const { hostile, disguised } = stack.tools;
const NAME = `"'><img src=x onerror=alert(1)>[U+202E]gnp.exe[U+200B]`;
/** One tool's Hebrew has a right-to-left mark, which is kept. */
const HIDDEN = /(?!\u200f)\p{Cf}|(?![\n\t])\p{Cc}/u;

story("a stranger's text is only text, on every page", async (page) => {
  const typed = `/?q=${encodeURIComponent('"><img src=x> onerror')}`;
  for (const path of [`/accounts/${stack.owner}`, typed, `/tools/${hostile}`]) {
    await visit(page, path);
    await sees(page, "h1, h3", NAME);
    assert.equal(await page.locator("main :is(img, script, [onerror])").count(), 0);
    assert.doesNotMatch((await page.locator("html").textContent()) ?? "", HIDDEN);
  }
  assert.equal(await page.title(), `${NAME} · Toolbooth`);
  await sees(page, ".lead", "</title><script>alert(1)</script>[U+001B][2J[U+E0041]");

  // Its category is no plain word, and must still work as a filter, by link and as a facet.
  await page.locator("a.tag").first().click();
  await sees(page, "#count", /^1 tool$/);
  await page.getByLabel("Order").selectOption("name");
  await page.waitForURL(/sort=name/);
  await sees(page, "#results h3", NAME);
});

story("a link is http or https, and shows where it leads", async (page) => {
  const outward = () => texts(page.locator('a:not([href^="/"], [href^="#"], [href^="?"])'));
  await visit(page, `/tools/${hostile}`);
  await sees(page, "#record code", "javascript:alert(1)");
  assert.deepEqual(await outward(), ["https://xn--gteway-3nf.example/"]);
  await visit(page, `/tools/${disguised}`);
  await sees(page, "#record code", "https://bank.example@thief.example/");
  assert.deepEqual(await outward(), []);
});

story("right-to-left words in a command read that way, and move nothing else", async (page) => {
  await visit(page, `/tools/${stack.tools.huge}`);
  const command = page.locator(".command code", { hasText: "الطقس" });
  await page.locator("summary", { hasText: "الطقس" }).click();
  const shown = await command.evaluate((code) => {
    const [walker, letters] = [document.createTreeWalker(code, NodeFilter.SHOW_TEXT), [] as [number, string][]];
    for (let text = walker.nextNode(); text instanceof Text; text = walker.nextNode()) {
      for (let at = 0; at < text.length; at++) {
        const range = new Range();
        range.setStart(text, at);
        range.setEnd(text, at + 1);
        const { left, bottom } = range.getBoundingClientRect();
        letters.push([Math.round((bottom - code.getBoundingClientRect().top) / 20) * 1e4 + left, text.data.charAt(at)]);
      }
    }
    return letters.sort(([one], [other]) => one - other).map(([, letter]) => letter).join("");
  });
  const fromTheLeft = (word: string) => Array.from(word).reverse().join("");
  assert(shown.includes(fromTheLeft("الطقس")), shown);
  assert(shown.includes(`{"${fromTheLeft("مدينة")}":"${fromTheLeft("دبي")}"}`), shown);
});

story("a shell reads a copied command as the words that were meant", async (page) => {
  await visit(page, `/tools/${hostile}`);
  // The other two functions have names that no quoting makes safe to paste.
  const [line, ...others] = await page.locator("#functions .command code").allTextContents();
  assert(line && others.length === 0);

  const script = `toolbooth() { printf '%s\\n' "$@"; }\n${line}`;
  for (const shell of ["sh", "bash"]) {
    assert.deepEqual(execFileSync(shell, ["-c", script], { encoding: "utf8" }).split("\n"), [
      "call",
      hostile,
      "--args",
      JSON.stringify({ "it's $(echo run) `echo run`; !! \\": "example" }),
      "--max-price",
      "340282366920938463463.374607431768211455",
      "--",
      "--signer=x' && echo run #",
      "",
    ]);
  }
});
