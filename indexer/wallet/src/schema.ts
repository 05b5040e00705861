// From a function's JSON Schema to the fields of a form, and from what was typed to its arguments.

import { object } from "./gateway.js";
import { Problem } from "./problem.js";

/** With more arguments than this, a form is no help. */
const MOST_FIELDS = 50;
const MOST_CHOICES = 200;
/** The `$ref`s and combinations that are followed for one argument. A schema may refer to itself. */
const MOST_STEPS = 64;

type Schema = Record<string, unknown>;

export interface Field {
  name: string;
  /** What no simpler field fits is typed as `json`. */
  kind: "text" | "number" | "choice" | "json";
  isRequired: boolean;
  description: string;
  /** For a choice, each as JSON text. */
  choices: string[];
  /** What the tool takes if it is left out, as it would be typed. */
  preset: string;
}

/** Undefined if only JSON can express the function's arguments. */
export function fieldsOf(inputSchema: unknown): Field[] | undefined {
  const root = object(inputSchema);
  const schema = flattened(root, root, { steps: MOST_STEPS });
  const properties = Object.entries(object(schema.properties));
  const hasMore = ["oneOf", "anyOf", "patternProperties"].some((key) => key in schema);
  const isFree = properties.length === 0 && Boolean(schema.additionalProperties);
  if (hasMore || isFree || properties.length > MOST_FIELDS) return undefined;

  const fields = properties.map(([name, property]): Field => {
    const own = flattened(object(property), root, { steps: MOST_STEPS });
    const [type, ...others] = [own.type].flat().filter((it) => it !== "null");
    const only = others.length === 0 ? type : undefined;
    const choices = "const" in own ? [own.const] : only === "boolean" ? [true, false] : list(own.enum);
    const isChoice = choices.length > 0 && choices.length <= MOST_CHOICES;
    const kind = isChoice ? "choice" : only === "string" ? "text" : only === "number" || only === "integer" ? "number" : "json";
    const preset = own.default ?? undefined;
    return {
      name,
      kind,
      isRequired: list(schema.required).includes(name),
      description: typeof own.description === "string" ? own.description.slice(0, 300) : "",
      choices: isChoice ? choices.map((choice) => JSON.stringify(choice)) : [],
      preset: preset === undefined ? "" : kind === "text" && typeof preset === "string" ? preset : JSON.stringify(preset),
    };
  });
  return fields.sort((one, other) => Number(other.isRequired) - Number(one.isRequired));
}

const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Joins a schema with its `$ref`, its `allOf`, and its one alternative that is not null. */
function flattened(schema: Schema, root: Schema, budget: { steps: number }): Schema {
  if (budget.steps-- <= 0) return {};
  const { $ref, allOf, anyOf, oneOf, ...rest } = schema;
  const alternatives = [...list(anyOf), ...list(oneOf)].filter((it) => object(it).type !== "null");
  const parts = [...list(allOf), ...(alternatives.length === 1 ? alternatives : [])];
  if (typeof $ref === "string" && $ref.startsWith("#")) {
    const path = $ref.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    parts.push(path.reduce<unknown>((within, key) => object(within)[key], root));
  }
  const joined = parts.map((part) => flattened(object(part), root, budget));
  return [...joined, rest, alternatives.length > 1 ? { anyOf: alternatives } : {}].reduce<Schema>(
    (all, part) => ({
      ...all,
      ...part,
      properties: { ...object(all.properties), ...object(part.properties) },
      required: [...list(all.required), ...list(part.required)],
    }),
    {},
  );
}

/** The arguments as JSON text. What was typed as a number or as JSON is kept to the digit. */
export function argumentsFrom(typed: [Field, string][]): string {
  const members = typed.flatMap(([{ name, kind, isRequired }, text]) => {
    if (kind === "text") return text === "" && !isRequired ? [] : `${JSON.stringify(name)}:${JSON.stringify(text)}`;
    if (text.trim() === "") return [];
    const value = parse(text, `"${name}" must be ${kind === "number" ? "a number such as 2.5" : "JSON"}.`);
    if (kind === "number" && typeof value !== "number") throw new Problem(`"${name}" must be a number such as 2.5.`);
    return `${JSON.stringify(name)}:${text.trim()}`;
  });
  return `{${members.join(",")}}`;
}

/** All of the arguments, typed as one object. */
export function argumentsFromJson(typed: string): string {
  const [text, advice] = [typed.trim() || "{}", 'The arguments must be a JSON object, such as {"city": "Oslo"}.'];
  const value = parse(text, advice);
  if (value !== object(value)) throw new Problem(advice);
  return text;
}

function parse(text: string, advice: string): unknown {
  try {
    return JSON.parse(text.trim());
  } catch {
    throw new Problem(advice);
  }
}
