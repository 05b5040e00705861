// A registry whose one tool has gone silent.

import { sees, story, visit } from "./browser.js";

story("the front page says why it lists nothing", async (page) => {
  await visit(page, "/");
  await sees(page, "#results", /No tool is active[^]*gone silent/);
  await page.getByRole("link", { name: "Show 1 tool of another status" }).click();
  await sees(page, ".cards .state", "silent");
});
