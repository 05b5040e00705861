// The explorer behind the manual's nginx, with two replicas that are killed in turn.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after } from "node:test";

import { buyer, sees, stack, story, visit } from "./browser.js";

const running = new Set<ChildProcess>();
after(() => {
  for (const replica of running) replica.kill("SIGKILL");
});

async function startReplica(number: number) {
  const options = ["--json", "--replica", "--listen", stack.replicas[number] ?? ""];
  const replica = spawn(stack.command, ["index", ...options], { stdio: ["ignore", "pipe", "ignore"] });
  running.add(replica);
  await once(createInterface(replica.stdout), "line");
  return replica;
}

story(
  "a page misses no event when its replica dies, and shows none twice",
  async (page) => {
    const first = await startReplica(0);
    await visit(page, "/");
    await sees(page, "#feed", "Live");
    await buyer(`toolbooth pay ${stack.tools.weather}`);
    await sees(page, "#news li:first-child", /weather\s+1 \w+\s+Paid call/);

    await startReplica(1);
    first.kill("SIGKILL");
    await buyer(`toolbooth pay ${stack.tools.weather}`);
    await page.waitForFunction(() => document.querySelectorAll("#news li.paid").length === 2);
    await sees(page, "#feed", "Live");
    await page.locator(".cards a", { hasText: "weather" }).click();
    await sees(page, "#liveness div", /Total paid\s*2 /);
  },
  { ignoreHTTPSErrors: true, expected: /ERR_|50[23]/ },
);
