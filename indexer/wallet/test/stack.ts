// What `tests/browser_wallet.rs` has started, and a REST service to sell.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const stack = JSON.parse(process.argv[2] ?? "") as Record<"url" | "gateway" | "command" | "seed", string> & { bounced: number };

/** Far beyond what anything should take, even on a busy machine. */
export const DEADLINE_MS = 90_000;

/** Runs the command, and gives the last thing that it prints. */
export async function toolbooth<T = Record<string, unknown>>(words: string[], variables = {}): Promise<T> {
  const env = { ...process.env, TOOLBOOTH_INDEXER: stack.url, ...variables };
  const { stdout } = await promisify(execFile)(stack.command, [...words, "--json"], { env });
  return JSON.parse(stdout.trim().split("\n").at(-1) ?? "") as T;
}

/** `gateway add` on a machine that has no key. */
export function prepare(owner: string, ...words: string[]) {
  const add = ["gateway", "add", "--owner", owner, ...words];
  return toolbooth<{ tool_id: string; link?: string }>(add, { TOOLBOOTH_SIGNER: undefined });
}

export async function rest<T = Record<string, unknown>>(path: string): Promise<T> {
  return (await (await fetch(`${stack.url}/v1/${path}`)).json()) as T;
}

export async function rpc<T>(method: string, ...params: unknown[]): Promise<T> {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const url = process.env.TOOLBOOTH_NODE?.replace("ws", "http") ?? "";
  const response = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body });
  const { result, error } = (await response.json()) as { result: T; error?: unknown };
  assert.equal(error, undefined);
  return result;
}

export async function eventually(what: string, holds: () => Promise<boolean>, pause = 100) {
  const end = Date.now() + DEADLINE_MS;
  while (!(await holds())) {
    assert(Date.now() < end, what);
    await sleep(pause);
  }
}

/** Waits until the gateway sells the tool as the indexer has it. */
export async function onSale(tool: string) {
  await eventually("the gateway sells the tool", async () => {
    const [response, { revision }] = await Promise.all([fetch(`${stack.gateway}/tools/${tool}`), rest(`tools/${tool}`)]);
    return response.ok && revision !== undefined && ((await response.json()) as { revision: unknown }).revision === revision;
  });
}

export const HOSTILE = "<img src=x onerror=alert(1)>\u202egnp.exe";

/** Serves `forecast`, which fails for Atlantis, and `motto`. Its `bulk` does not compress into one part. */
export async function startService(bulk = 0) {
  const parameter = (name: string, schema: object, required = false) => ({ name, in: "query", required, schema });
  const parameters = [
    parameter("city", { type: "string" }, true),
    parameter("days", { type: "integer", maximum: 7 }),
    parameter("unit", { enum: ["C", "F"] }),
  ];
  const noise = (at: number) => createHash("sha512").update(String(at)).digest("base64");
  const paths: Record<string, object> = {
    "/forecast": { get: { operationId: "forecast", parameters } },
    "/motto": { get: { operationId: "motto" } },
  };
  if (bulk > 0) {
    const codes = parameter("code", { enum: Array.from({ length: bulk }, (_, at) => noise(at)) });
    paths["/stations"] = { get: { operationId: "stations", parameters: [codes] } };
  }

  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", url);
    const document = { openapi: "3.1.0", info: { title: "weather", version: "1" }, servers: [{ url }], paths };
    response.statusCode = searchParams.get("city") === "Atlantis" ? 404 : 200;
    response.setHeader("content-type", pathname === "/openapi.json" ? "application/json" : "text/plain; charset=utf-8");
    if (pathname === "/openapi.json") response.end(JSON.stringify(document));
    else response.end(pathname === "/motto" ? HOSTILE : `Clear: ${[...searchParams.values()].join(" ")}`);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { source: ["--from-openapi", `${url}/openapi.json`], paths };
}
