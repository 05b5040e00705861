// WebKitGTK, through the few WebDriver commands that a story needs.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

import { eventually, findProgram } from "./stack.js";

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return String(port);
}

export async function launchWebKit() {
  const port = await freePort();
  const program = findProgram("WEBKIT_DRIVER", "WebKitWebDriver");
  // It has no headless mode. Its display and its browser join its process group, and end with it.
  const driver = spawn("xvfb-run", ["--auto-servernum", program, `--port=${port}`], {
    detached: true,
    stdio: "ignore",
    env: {
      ...process.env,
      // What it leaves behind goes with the test's folder.
      TMPDIR: process.env.TOOLBOOTH_DATA_DIR,
      WEBKIT_DISABLE_COMPOSITING_MODE: "1",
      NO_AT_BRIDGE: "1",
      no_proxy: "*",
    },
  });
  await once(driver, "spawn");
  driver.unref();
  process.once("exit", () => driver.pid && process.kill(-driver.pid));

  async function send(method: string, path: string, body?: object) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
    const { value } = (await response.json()) as { value: unknown };
    assert(response.ok, JSON.stringify(value));
    return value;
  }
  await eventually(() => send("GET", "/status"));
  const { sessionId } = (await send("POST", "/session", { capabilities: {} })) as { sessionId: string };
  const session = `/session/${sessionId}`;
  return {
    goto: (url: string) => send("POST", `${session}/url`, { url }),
    evaluate: (code: string) => send("POST", `${session}/execute/sync`, { script: `return ${code}`, args: [] }),
    close: () => send("DELETE", session),
  };
}
