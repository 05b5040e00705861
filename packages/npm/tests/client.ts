// Makes one paid call through the typed client, and meets each kind of error.
//
// It needs a supervised policy, and a tool at 0.25 whose `echo` fails when its text is "fail".

import assert from "node:assert/strict";

import { Toolbooth } from "toolbooth";

const registry = await Toolbooth.connect({ approve: (question) => !question.includes("no thanks") });
try {
  const [found] = await registry.search("repeat a text", { maxPrice: "10" });
  assert(found);
  assert.deepEqual([found.price_per_call, found.gateway_host, found.age_days], ["0.25", "127.0.0.1", 0]);
  const tool = found.tool_id;
  assert.deepEqual((await registry.describe(tool)).functions[0]?.inputSchema.required, ["text"]);

  const answer = await registry.call(tool, "echo", { text: "tide" });
  assert.deepEqual([answer.text, Object.keys(answer.structured ?? {})], ["tide", ["run"]]);
  assert.equal(answer.receipt?.amount, "0.25");
  assert.deepEqual(await registry.receipts(1), [answer.receipt]);
  assert.equal((await registry.balance()).in_channels, "0");

  const echo = (args: object, maxPrice?: string) => registry.call(tool, "echo", args, { maxPrice });
  await assert.rejects(echo({ text: "x" }, "0.1"), { kind: "denied", code: "PriceTooHigh" });
  await assert.rejects(echo({ text: "no thanks" }), { kind: "denied", code: "Declined" });
  await assert.rejects(echo({}), { kind: "invalid_arguments", code: "InvalidArguments" });
  await assert.rejects(registry.describe(tool, "other"), { kind: "not_found", code: "UnknownFunction" });
  await assert.rejects(echo({ text: "fail" }), { kind: "tool", code: "ToolFailed" });
  await assert.rejects(Toolbooth.connect({ options: ["--signer", "nobody"] }), { code: "BridgeFailed" });
  console.log(answer.text);
} finally {
  await registry.close();
}
