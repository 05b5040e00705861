// Starts a job, collects it through another connection, and rates its tool.
//
// It needs full autonomy, and a tool that runs jobs and has been paid.

import assert from "node:assert/strict";

import { Toolbooth } from "toolbooth";

let registry = await Toolbooth.connect();
try {
  const [found] = await registry.search("repeat a text", { sort: "rating" });
  const echo = found?.matched_functions[0];
  assert(found && echo);
  assert.deepEqual(echo.inputSchema?.required, ["text"]);
  const job = await registry.startJob(found.tool_id, echo.name, { text: "tide" });
  await registry.close();

  registry = await Toolbooth.connect();
  const answer = await registry.waitJob(job.id);
  assert.deepEqual([typeof answer.signedReceipt, answer.receipt?.problem], ["string", undefined]);
  assert.deepEqual((await registry.jobs()).map(({ id, status }) => [id, status]), [[job.id, "succeeded"]]);
  assert.equal((await registry.cancelJob(job.id)).status, "succeeded");
  await assert.rejects(registry.waitJob("other"), { kind: "not_found", code: "UnknownJob" });

  assert.equal((await registry.rate(found.tool_id, 4)).stars, 4);
  await assert.rejects(registry.rate(found.tool_id, 6), { kind: "invalid_arguments", code: "InvalidStars" });
  console.log(answer.text);
} finally {
  await registry.close();
}
