// Why a request gave no answer.

import { z } from "zod";

const Kind = z.enum(["denied", "not_found", "invalid_arguments", "unavailable", "tool", "other"]);
const Cause = z.object({ name: z.string(), kind: Kind.catch("other"), retryable: z.boolean() });

/** With `denied`, the policy or its owner said no. With `tool`, the tool ran and reported an error. */
export type ErrorKind = z.infer<typeof Kind>;

/** The message says what to do. `code`, such as `OverBudget`, is stable. */
export class ToolboothError extends Error {
  override readonly name = "ToolboothError";

  constructor(
    readonly code: string,
    readonly kind: ErrorKind,
    message: string,
    readonly retryable = false,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The bridge gives a `cause` for its own errors, and passes on none of a tool's. */
export function errorOf(message: string, cause: unknown): ToolboothError {
  if (cause === undefined) return new ToolboothError("ToolFailed", "tool", message);
  const { name, kind, retryable } = Cause.parse(cause);
  return new ToolboothError(name, kind, message, retryable);
}
