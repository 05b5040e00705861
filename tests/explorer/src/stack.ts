// What a test's process is given, whichever browser it drives.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, dirname, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

type Stocked = "weather" | "hostile" | "huge" | "sleepy" | "disguised" | "malformed";
type Traded = "trips" | "offered" | "handed" | "restricted" | "closed";

/** What `tests/explorer.rs` has set up. */
interface Stack {
  url: string;
  tools: Record<Stocked | Traded, string>;
  owner: string;
  wallet: string;
  payer: string;
  heir: string;
  /** An account with a data folder of its own. */
  buyer: { address: string; environment: Record<string, string> };
  command: string;
  /** Behind a proxy, where that expects its replicas. */
  replicas: string[];
}

export const stack = JSON.parse(process.argv[2] ?? "") as Stack;

/** Runs the command, as the tools' owner. */
export const toolbooth = (...words: string[]) => promisify(execFile)(stack.command, words);

/** Runs a line in a shell, as the buyer. */
export function buyer(line: string) {
  const PATH = [dirname(stack.command), process.env.PATH].join(delimiter);
  return promisify(execFile)("sh", ["-c", line], { env: { ...stack.buyer.environment, PATH } });
}

/** Far beyond what anything should take, even on a busy machine. */
export const DEADLINE_MS = 90_000;

export function findProgram(variable: string, usual: string): string {
  const name = process.env[variable] ?? usual;
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = folders.map((folder) => resolve(folder, name)).find(existsSync);
  assert(found, `${name} is not on PATH: install it, or set ${variable} to its path`);
  return found;
}

/** Tries `check` until it passes. */
export async function eventually(check: () => Promise<unknown>) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await setTimeout(100);
  }
}

/** Moves the chain's clock on, and makes a final block with no event in it. */
export async function advanceTime(seconds: number) {
  const calls = { dev_advanceTime: [seconds], engine_createBlock: [true, true, null] };
  for (const [method, params] of Object.entries(calls)) {
    const response = await fetch((process.env.TOOLBOOTH_NODE ?? "").replace("ws", "http"), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    });
    assert.doesNotMatch(await response.text(), /"error"/);
  }
}
