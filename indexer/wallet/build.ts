// Writes `bundle/`, which the program carries. With `--check` it only compares.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

import { build } from "esbuild";

const { outputFiles, metafile } = await build({
  entryPoints: ["src/main.ts", "src/wallet.css"],
  outdir: "bundle",
  bundle: true,
  splitting: true,
  chunkNames: "[name]",
  format: "esm",
  target: "es2022",
  minify: true,
  lineLimit: 200,
  banner: { js: "/* The licences of the libraries in this program are in licenses.txt, beside this file. */" },
  legalComments: "none",
  metafile: true,
  write: false,
});

/** The notice of each package that has code in the bundle. */
function licenses(): string {
  const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
  const folders = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  const notices = [...new Set(folders)].sort().map((folder) => {
    const read = (name: string) => readFileSync(join(folder, name), "utf8");
    const about = JSON.parse(read("package.json")) as Record<"name" | "version" | "license" | "author", string>;
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    assert(file ?? about.license === "MIT", `${about.name} comes with no licence`);
    const notice = file ? read(file).trim() : `By ${about.author}. It comes with no notice; the MIT licence's terms are above.`;
    return `${about.name} ${about.version} (${about.license})\n\n${notice}\n`;
  });
  return notices.join(`\n${"-".repeat(80)}\n\n`);
}

const files = new Map(outputFiles.map((file) => [basename(file.path), file.text])).set("licenses.txt", licenses());
const inputsOf = (name: string) => Object.keys(metafile.outputs[`bundle/${name}`]?.inputs ?? {});
const eager = [...inputsOf("main.js"), ...inputsOf("chunk.js")].filter((path) => path.includes("node_modules"));
assert.deepEqual(eager, [], "libraries must load only when someone connects");

if (process.argv.includes("--check")) {
  const advice = "run `npm run build` in indexer/wallet, and commit what it writes";
  assert.deepEqual(readdirSync("bundle").sort(), [...files.keys()].sort(), advice);
  for (const [name, text] of files) {
    assert(readFileSync(join("bundle", name), "utf8") === text, `bundle/${name} is out of date: ${advice}`);
  }
} else {
  mkdirSync("bundle", { recursive: true });
  for (const [name, text] of files) writeFileSync(join("bundle", name), text);
}
