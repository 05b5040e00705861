// Reads the registry through an indexer: REST and GraphQL for state, server-sent events for news.

import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";

import type { paths } from "./api.js";

/** The fields of a feed event that this dapp reads. */
export interface FeedEvent {
  kind: string;
  sequence: number;
  tool_id?: string;
}

/** A client whose routes, parameters and answers are typed by the indexer's OpenAPI document. */
export function rest(indexer: string) {
  return createClient<paths>({ baseUrl: indexer });
}

export function answer<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(`the indexer refused: ${String(error?.detail)}`);
  return data;
}

export async function graphql<T>(indexer: string, query: string, variables = {}): Promise<T> {
  const response = await fetch(new URL("/graphql", indexer), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query, variables }),
  });
  const reply = (await response.json()) as { data?: T; errors?: unknown[] };
  if (reply.errors || !reply.data) throw new Error(`GraphQL failed: ${JSON.stringify(reply)}`);
  return reply.data;
}

/** Yields each finalized event after number `after`, past or future, until the caller stops. */
export async function* feed(indexer: string, after: number): AsyncGenerator<FeedEvent> {
  const response = await fetch(new URL("/v1/events", indexer), {
    headers: { "last-event-id": String(after) },
  });
  if (!response.ok || !response.body) throw new Error(`the feed failed: ${await response.text()}`);

  const text = response.body.pipeThrough(new TextDecoderStream());
  for await (const message of text.pipeThrough(new EventSourceParserStream())) {
    yield JSON.parse(message.data) as FeedEvent;
  }
  throw new Error("the indexer closed the feed");
}
