// Reads a gateway as x402scan does, with its own discovery library.
// Usage: directory.ts ORIGIN. Prints each route found, with what a probe of it shows.

import { discoverOriginSchema, getProbe, getWarningsFor402Body } from "@agentcash/discovery";

const [origin = ""] = process.argv.slice(2);
const discovered = await discoverOriginSchema({ target: origin });
if (!discovered.found) throw new Error(JSON.stringify(discovered));

const routes = [];
for (const { method, path, authMode, protocols } of discovered.endpoints) {
  const probes = authMode === "paid" ? (await getProbe(origin + path)).unwrapOr([]) : [];
  const issues = probes
    .filter((probe) => probe.method === method)
    .map((probe) => getWarningsFor402Body(probe.paymentRequiredBody));
  routes.push({ method, path, authMode, protocols, issues });
}
console.log(JSON.stringify(routes));
