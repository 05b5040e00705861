// An indexer of the test's own, which is killed, loses its database, and loses its node.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, type Socket, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";

import { sees, stack, story, toolbooth, visit } from "./browser.js";

const node = new URL(process.env.TOOLBOOTH_NODE ?? "");
const sockets = new Set<Socket>();
let isCut = false;
const proxy = createServer((inward) => {
  if (isCut) return void inward.destroy();
  const outward = connect(Number(node.port), node.hostname);
  for (const socket of [inward, outward]) sockets.add(socket.on("error", () => socket.destroy()));
  inward.pipe(outward).pipe(inward);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

function cutNode() {
  isCut = true;
  for (const socket of sockets) socket.destroy();
}

const folder = mkdtempSync(join(tmpdir(), "toolbooth-"));
let indexer: ChildProcess | undefined;

/** Starts an indexer on `database`, and gives its URL. */
async function start(database: string, listen: string) {
  const viaProxy = `ws://127.0.0.1:${String((proxy.address() as AddressInfo).port)}`;
  const options = ["--listen", listen, "--database", join(folder, database), "--node", viaProxy];
  const child = spawn(stack.command, ["index", "--json", ...options], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  indexer = child;
  const [line] = (await once(createInterface(child.stdout), "line")) as [string];
  return (JSON.parse(line) as { indexer: string }).indexer;
}

async function kill() {
  if (indexer?.kill("SIGKILL")) await once(indexer, "exit");
}

after(async () => {
  await kill();
  cutNode();
  proxy.close();
  rmSync(folder, { recursive: true });
});

await toolbooth("gateway", "add", "--native", "text_stats");
const baseURL = await start("first.db", "127.0.0.1:0");

story(
  "a restart with an empty database never shows totals of zero",
  async (page) => {
    await page.goto("/");
    await sees(page, "#totals div", /Tools registered\s*1/);
    const shown = await page.evaluateHandle(() => {
      const texts: string[] = [];
      const observer = new MutationObserver(() => texts.push(document.body.innerText));
      observer.observe(document.body, { childList: true, subtree: true });
      return texts;
    });

    await kill();
    await sees(page, "#feed", "Reconnecting");
    await toolbooth("gateway", "add", "--native", "keccak256");
    await start("second.db", new URL(baseURL).host);
    await sees(page, "#totals div", /Tools registered\s*2/);
    await sees(page, "#count", "2 tools");
    assert.doesNotMatch((await shown.jsonValue()).join(), /Tools registered\s*0|No tools yet/);
  },
  { baseURL, expected: /ERR_|status of 503/ },
);

story(
  "a warning comes when the node is lost, and goes when it is back",
  async (page) => {
    await visit(page, "/activity");
    await sees(page, "#feed", "Live");
    cutNode();
    await sees(page, "#warning", /has not heard from its node[^]*will catch up by itself/);
    await sees(page, "#feed", "Delayed");

    await page.reload();
    isCut = false;
    await page.locator("#warning").waitFor({ state: "hidden" });
    await sees(page, "#feed", "Live");
  },
  { baseURL },
);
