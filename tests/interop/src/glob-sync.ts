// Preloaded into the conformance suite, which imports `globSync` from "fs". Node 20 has none, and
// only a command that the tests do not run calls it.

import fs from "node:fs";
import { register } from "node:module";

const asModule = (source: string) => `data:text/javascript,${encodeURIComponent(source)}`;

if (!("globSync" in fs)) {
  const widened = asModule(`export * from "node:fs"; export const globSync = undefined;`);
  register(
    asModule(`export const resolve = (name, context, next) =>
      name === "fs" && context.parentURL.includes("/conformance/")
        ? { url: ${JSON.stringify(widened)}, shortCircuit: true }
        : next(name, context);`),
  );
}
