// The fields for a function's arguments.

import { button, fill, h, input, labelled, quiet, stack } from "../dom.js";
import { type Field, argumentsFrom, argumentsFromJson, fieldsOf } from "../schema.js";

/** `example` is JSON that fits the schema. `read` gives the arguments as JSON text, or throws why it cannot. */
export function argumentFields(schema: unknown, example: string): { element: HTMLElement; read: () => string } {
  const controls = fieldsOf(schema)?.map((field) => [field, control(field)] as const);
  const json = h("textarea", { className: "json", spellcheck: false, value: example });
  const fromFields = () => argumentsFrom((controls ?? []).map(([field, { value }]) => [field, value]));
  const element = stack();
  const showJson = () => {
    fill(element, labelled("Arguments, as JSON", json));
  };
  const switchToJson = () => {
    try {
      json.value = fromFields();
    } catch {
      // The example stands in for what cannot be read.
    }
    showJson();
    json.focus();
  };

  if (!controls) {
    showJson();
  } else {
    const rows = controls.map(([{ name, kind, isRequired, description }, control]) => {
      const notes = [kind === "json" && "JSON", !isRequired && "optional"].filter(Boolean).join(", ");
      return labelled(h("span", {}, h("bdi", {}, name), notes && h("small", {}, ` ${notes}`)), control, description);
    });
    const toJson = Object.assign(button("Type the arguments as JSON", switchToJson), { className: "link" });
    fill(element, ...rows, rows.length === 0 && quiet("It names no arguments."), toJson);
  }
  return { element, read: () => (json.isConnected ? argumentsFromJson(json.value) : fromFields()) };
}

function control({ kind, isRequired: required, choices, preset: placeholder }: Field) {
  if (kind === "number") return input({ inputMode: "decimal", required, placeholder });
  if (kind !== "choice") return h("textarea", { rows: 1, className: kind === "json" ? "json" : "", required, placeholder });
  const options = choices.map((value) => h("option", { value }, value.startsWith('"') ? (JSON.parse(value) as string) : value));
  return h("select", { required }, h("option", { value: "" }), ...options);
}
