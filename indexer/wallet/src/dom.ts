// Making elements. No text ever becomes markup.

export type Child = Node | string | false | null | undefined;

/** All that would hide or reorder text, but for what ordinary prose and emoji are spelt with. */
const HIDDEN = /(?![\t\n\r\u061c\u200c-\u200f]|\ufe0e|\ufe0f)[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu;

/** Spells out each such character, as the server does: `[U+202E]`. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (hidden) => `[U+${(hidden.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}]`);
}

const nodes = (children: Child[]) => children.flatMap((child) => (typeof child === "string" ? visible(child) : (child ?? false) || []));

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...nodes(children));
  return element;
}

export function fill(element: Element, ...children: Child[]) {
  element.replaceChildren(...nodes(children));
}

export const quiet = (...children: Child[]) => h("p", { className: "quiet" }, ...children);
export const callout = (text: string) => h("p", { className: "callout", role: "alert" }, text);
export const stack = (...children: Child[]) => h("div", { className: "stack tight" }, ...children);

/** Runs `work` for each event, but not while it is still running for an earlier one. */
function oneAtATime(element: HTMLElement, work: () => unknown) {
  return async (event: Event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await work();
    } finally {
      element.ariaBusy = null;
    }
  };
}

export function button(label: Child, click: () => unknown, isPrimary = false): HTMLButtonElement {
  const element = h("button", { type: "button", className: isPrimary ? "button primary" : "button" }, label);
  element.onclick = oneAtATime(element, click);
  return element;
}

export function form(submit: () => unknown, ...children: Child[]): HTMLFormElement {
  const element = h("form", { className: "stack tight" }, ...children);
  element.onsubmit = oneAtATime(element, submit);
  return element;
}

export const submitButton = (label: string) => h("button", { className: "button primary" }, label);

export function input(properties: Partial<HTMLInputElement> = {}): HTMLInputElement {
  return h("input", { autocomplete: "off", spellcheck: false, required: true, ...properties });
}

export function labelled(label: Child, control: HTMLElement, hint?: Child): HTMLElement {
  return h("div", { className: "field" }, h("label", {}, h("span", {}, label), control), hint && h("small", { dir: "auto" }, hint));
}

/** A form that is folded away under its `title`. */
export function folded(title: string, submit: () => unknown, ...fields: Child[]): HTMLElement {
  return h("details", { className: "more" }, h("summary", {}, title), form(submit, ...fields, submitButton("Review")));
}

export type Fact = [label: string, text: string];

export function facts(all: (Fact | false | undefined)[]): HTMLElement {
  const rows = all.flatMap((fact) => (fact ? h("div", {}, h("dt", {}, fact[0]), h("dd", {}, h("bdi", {}, fact[1]))) : []));
  return h("dl", { className: "terms" }, ...rows);
}
