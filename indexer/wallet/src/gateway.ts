// Calling a tool through its gateway, as docs/reference/x402-wire-format.md specifies. All that comes back is a stranger's.

import { Problem, sleep } from "./problem.js";

export interface Call {
  gateway: string;
  tool: string;
  function: string;
  /** As JSON text, so that a number keeps all of its digits. */
  arguments: string;
}

export interface Options {
  /** Keeps this browser's state in a tool apart from other callers'. */
  session: string;
  payment?: object;
  onProgress?: (text: string) => void;
}

export interface Reply {
  status: number;
  text: string;
  /** The body, if it is a JSON object. */
  body: Record<string, unknown>;
  /** `PAYMENT-REQUIRED`. */
  demand: Record<string, unknown>;
  /** Whether the payment was charged, if the gateway says. */
  isCharged: boolean | undefined;
}

/** The errors that the same request, with the same payment, may get past in a moment. */
const TRANSIENT = ["RateLimited", "Busy", "PaymentUnknown", "ChainUnavailable", "GatewayFailed"];
/** The waits between attempts, in milliseconds. */
const PAUSES = [250, 1000, 2000, 4000, 8000];
const ANSWER_BYTES = 32 << 20;

/** A record's gateway, unless a page may not call it. */
export function gatewayUrl(text: unknown): URL {
  const url = typeof text === "string" && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new Problem("This tool has no gateway that a page can call.");
  }
  // Or a stranger's record could make a visitor's browser call into their own network.
  if (url.protocol === "http:" && location.protocol === "https:") {
    throw new Problem("This tool's gateway does not use https, so this page cannot call it.");
  }
  return url;
}

/** Makes the call, and follows it if it becomes a job. Only a paid one is repeated, since only that runs once. */
export async function call(request: Call, { session, payment, onProgress }: Options): Promise<Reply> {
  const base = `${gatewayUrl(request.gateway).href.replace(/\/+$/, "")}/tools/${request.tool}`;
  const headers = {
    "content-type": "application/json",
    prefer: "respond-async, wait=20",
    "toolbooth-session": session,
    ...(payment && { "payment-signature": toBase64(JSON.stringify(payment)) }),
  };
  const url = `${base}/call/${encodeURIComponent(request.function)}`;
  let reply = await send(url, { method: "POST", headers, body: request.arguments }, payment ? PAUSES : []);
  const { id } = reply.body;
  while (reply.status === 202 && typeof id === "string" && /^[\da-f]{32}$/.test(id)) {
    const { message } = object(reply.body.progress);
    onProgress?.(`It runs as a job${typeof message === "string" ? `: ${message.slice(0, 200)}` : "…"}`);
    await sleep(500);
    reply = await send(`${base}/jobs/${id}`, { headers: { prefer: "wait=5" } }, PAUSES);
  }
  return reply;
}

async function send(url: string, request: RequestInit, [pause, ...later]: number[]): Promise<Reply> {
  const reply = await sendOnce(url, request).catch((error: unknown) => {
    if (error instanceof Problem) throw error;
  });
  // With no named error, a failure is a proxy's, and says nothing of the payment.
  const isFinal = reply && (reply.status < 300 || ![...TRANSIENT, undefined].includes(reply.body.error as string));
  if (reply && (isFinal || pause === undefined)) return reply;
  if (pause === undefined) throw new Problem(`The gateway at ${new URL(url).host} does not answer.`);
  await sleep(pause);
  return send(url, request, later);
}

async function sendOnce(url: string, request: RequestInit): Promise<Reply> {
  // A redirect would show the payment's secret to another server.
  const response = await fetch(url, { ...request, redirect: "error", credentials: "omit", cache: "no-store" });
  let bytes = 0;
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      if (bytes > ANSWER_BYTES) stream.error(new RangeError());
      else stream.enqueue(chunk);
    },
  });
  const text = await new Response(response.body?.pipeThrough(limit)).text().catch((error: unknown) => {
    throw bytes > ANSWER_BYTES ? new Problem(`The answer is over ${ANSWER_BYTES >> 20} MiB, which is too large for this page.`) : error;
  });
  const header = (name: string) => parsed(() => atob(response.headers.get(name) ?? ""));
  const { success } = header("payment-response");
  const isCharged = typeof success === "boolean" ? success : undefined;
  return { status: response.status, text, body: parsed(() => text), demand: header("payment-required"), isCharged };
}

/** Why a call was not answered. */
export function refusal({ status, body }: Reply): string {
  const detail = typeof body.detail === "string" ? body.detail.slice(0, 1000).replace(/\.$/, "") : `status ${status}`;
  return body.error === "ToolFailed" ? "The tool ran, and failed." : `The gateway says: ${detail}.`;
}

/** `value` if it is a JSON object, and else an empty one. */
export function object(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Record<string, unknown>) : {};
}

export function parsed(text: () => string): Record<string, unknown> {
  try {
    return object(JSON.parse(text()));
  } catch {
    return {};
  }
}

function toBase64(text: string): string {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}
