// What needs no node and no browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import { TOKEN, money, parseAmount } from "../src/amount.js";
import { parseAddress, parsePublicKey } from "../src/chain/address.js";
import { EVENTS } from "../src/chain/contract.js";
import { ERRORS, SENTENCES } from "../src/chain/refusals.js";
import { call, gatewayUrl } from "../src/gateway.js";
import { Problem } from "../src/problem.js";
import { argumentsFrom, argumentsFromJson, fieldsOf } from "../src/schema.js";

void test("errors and events are numbered as in the contract's metadata", () => {
  interface Type {
    type: { path?: string[]; def: { variant?: { variants: { name: string; index: number }[] } } };
  }
  const file = new URL("../../../contracts/registry/artifacts/registry.json", import.meta.url);
  const { types } = JSON.parse(readFileSync(file, "utf8")) as { types: Type[] };
  const variants = (name: string) => types.find(({ type }) => type.path?.at(-1) === name)?.type.def.variant?.variants ?? [];
  const indexOf = (type: string) => (name: string) => variants(type).find((it) => it.name === name)?.index;
  assert.deepEqual(ERRORS.map(indexOf("ToolError")), [...ERRORS.keys()]);
  assert.deepEqual(Object.keys(EVENTS).map(indexOf("Event")), Object.values(EVENTS));
  assert.deepEqual(Object.keys(SENTENCES).filter((name) => !ERRORS.includes(name)), []);
});

void test("an amount is exact, or is refused", () => {
  const usdc = { symbol: "USDC", unit: 10n ** 12n };
  for (const typed of ["0.25", " .25 ", "00.2500000000000000000000"]) assert.equal(parseAmount(typed, "price", usdc), TOKEN / 4n);
  for (const typed of ["", ".", "1,5", "-1", "1e3", "0x10", "1 000", "0.0000001", "9".repeat(21)]) {
    assert.throws(() => parseAmount(typed, "price", usdc), Problem, typed);
  }
  assert.throws(() => parseAmount(`0.${"0".repeat(18)}1`, "price", { ...usdc, unit: 1n }), Problem);
  assert.deepEqual([0n, 1n, 10n * TOKEN].map((it) => money(it, usdc)), ["0 USDC", "0.000000000000000001 USDC", "10 USDC"]);
});

void test("an address or key with a typing error is refused", () => {
  const bob = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty";
  assert.equal(parseAddress(` ${bob}\n`, "wallet").address, "0x41dccbd49b26c50d34355ed86ff0fa9e489d1e01");
  const checked = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
  assert.equal(parseAddress(checked, "wallet").address, checked.toLowerCase());
  for (const typed of ["", bob.replace("W", "X"), checked.replace("aA", "aa"), checked.slice(0, -1), "1".repeat(10_000)]) {
    assert.throws(() => parseAddress(typed, "wallet"), Problem, typed);
  }
  const key = "8eaf04151687736326c9fea17e25fc5287613693c912909cb226aa4794f26a48";
  assert.deepEqual([bob, key.toUpperCase(), `0x${key}`].map(parsePublicKey), Array(3).fill(`0x${key}`));
  assert.throws(() => parsePublicKey(checked), Problem);
});

void test("a secure page calls only a secure gateway", () => {
  Object.assign(globalThis, { location: { protocol: "https:" } });
  assert.equal(gatewayUrl("https://g\u0430teway.example/x").host, "xn--gteway-3nf.example");
  for (const text of [null, "", "http://gateway.example", "javascript:alert(1)", "https://bank.example@thief.example"]) {
    assert.throws(() => gatewayUrl(text), Problem);
  }
});

void test("a paid call is repeated past a passing failure, and its job is followed at its own gateway", async () => {
  Object.assign(globalThis, { location: { protocol: "http:" } });
  const job = { id: "a".repeat(32), url: "http://127.0.0.1:1/elsewhere", progress: { message: "half" } };
  const replies: [number, unknown][] = [[402, { error: "PaymentUnknown" }], [202, job], [502, "a proxy's"], [200, { content: [] }]];
  const seen: string[] = [];
  const server = createServer(({ method = "", url = "" }, response) => {
    const [status, body] = replies.shift() ?? [500];
    seen.push(`${method} ${url}`);
    response.writeHead(status, status === 200 ? { "payment-response": btoa('{"success":true}') } : {}).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const gateway = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const onProgress = (text: string) => seen.push(text);
  const reply = await call({ gateway, tool: "t", function: "a/b", arguments: "{}" }, { session: "s", payment: {}, onProgress });
  const [post, get] = ["POST /tools/t/call/a%2Fb", `GET /tools/t/jobs/${job.id}`];
  assert.deepEqual([seen, reply.isCharged], [[post, post, "It runs as a job: half", get, get], true]);
});

void test("a form follows references and combinations, and keeps every digit", () => {
  const fields = fieldsOf({
    allOf: [{ properties: { id: { type: ["integer", "null"] } } }, { $ref: "#/$defs/a~1b" }],
    properties: { unit: { anyOf: [{ enum: ["C", 1] }, { type: "null" }] }, on: { type: "boolean" }, tree: { $ref: "#" } },
    $defs: { "a/b": { properties: { ["__proto__"]: { type: "string" } }, required: ["__proto__"] } },
  });
  assert(fields);
  const kinds = fields.map(({ name, kind }) => `${name} ${kind}`);
  assert.deepEqual(kinds, ["__proto__ text", "id number", "unit choice", "on choice", "tree json"]);
  const from = (...typed: string[]) => argumentsFrom(fields.map((field, at) => [field, typed[at] ?? ""]));
  assert.equal(from("", " 12345678901234567890 ", '"C"'), '{"__proto__":"","id":12345678901234567890,"unit":"C"}');
  for (const number of ["1,5", '"1"', '1,"more":2']) assert.throws(() => from("", number), Problem);
  for (const typed of ["[]", "null", "{"]) assert.throws(() => argumentsFromJson(typed), Problem);

  assert.deepEqual(fieldsOf({ allOf: [{ $ref: "#" }, { $ref: "#" }], properties: 7 }), []);
  assert.equal(fieldsOf({ oneOf: [{ required: ["a"] }, { required: ["b"] }] }), undefined);
});
