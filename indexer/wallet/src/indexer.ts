// The indexer that served the page. Nothing that is signed rests on what it says of a tool.

import { Problem, sleep } from "./problem.js";

export interface Status {
  chain: string;
  contract: string;
  indexed_block: number;
  token_symbol: string;
  native_symbol: string;
  native_decimals: number;
  public_node: string | null;
  is_dev: boolean;
}

export interface ToolFunction {
  name: string;
  inputSchema?: unknown;
  _meta?: Record<string, unknown> | null;
}

export interface ToolRecord {
  tool_id: string;
  name: string;
  price_per_call: string;
  gateway: string | null;
  functions?: ToolFunction[];
}

export interface Purchase {
  tool_id: string;
  name: string;
  volume: string;
  stars: number | null;
}

export interface Page<T> {
  items: T[];
  next_cursor: string | null;
}

export async function get<T>(path: string, query: Record<string, string> = {}): Promise<T> {
  const search = new URLSearchParams(query).toString();
  const response = await fetch(`/v1/${path}${search && "?"}${search}`, { cache: "no-cache" }).catch(() => undefined);
  if (!response?.ok) throw new Problem("This site's server does not answer. Try again in a moment.");
  return (await response.json()) as T;
}

export const status = () => get<Status>("status");

/** Whether the indexer reaches `block` within a minute. */
export async function reaches(block: number): Promise<boolean> {
  for (const start = Date.now(); Date.now() - start < 60_000; await sleep(250)) {
    const now = await status().catch(() => undefined);
    if (now && now.indexed_block >= block) return true;
  }
  return false;
}
