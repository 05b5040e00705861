/** Something that went wrong, in whole sentences for the person at the page. */
export class Problem extends Error {}

/** The sentence for anything that was thrown. */
export function sentenceFor(error: unknown): string {
  if (error instanceof Problem) return error.message;
  console.error(error);
  return `Something unexpected went wrong: ${messageOf(error)}.`;
}

/** What another program's error says, with no full stop. */
export function messageOf(error: unknown): string {
  const { message } = (error ?? {}) as { message?: unknown };
  return String(typeof message === "string" ? message : error).slice(0, 300).replace(/\.$/, "");
}

export const sleep = (milliseconds: number) => new Promise((resolve) => setTimeout(resolve, milliseconds));
