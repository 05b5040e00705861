// What a test's process is given, whichever browser it drives.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { promisify } from "node:util";

/** What `tests/explorer.rs` has set up. */
interface Stack {
  url: string;
  tools: Record<"weather" | "hostile" | "huge" | "sleepy" | "disguised" | "malformed", string>;
  owner: string;
  wallet: string;
  command: string;
  /** Behind a proxy, where that expects its replicas. */
  replicas: string[];
}

export const stack = JSON.parse(process.argv[2] ?? "") as Stack;

/** Runs the command, as the tools' owner unless the words name another signer. */
export const toolbooth = (...words: string[]) => promisify(execFile)(stack.command, words);

/** Far beyond what anything should take, even on a busy machine. */
export const DEADLINE_MS = 90_000;

export function findProgram(variable: string, usual: string): string {
  const name = process.env[variable] ?? usual;
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = folders.map((folder) => resolve(folder, name)).find(existsSync);
  assert(found, `${name} is not on PATH: install it, or set ${variable} to its path`);
  return found;
}
