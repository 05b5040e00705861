// What the client returns. Amounts are exact decimal strings, such as "0.25".

import type { ContentBlock } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const Amount = z.string().transform((atto) => {
  const digits = atto.padStart(19, "0");
  return `${digits.slice(0, -18)}.${digits.slice(-18)}`.replace(/\.?0*$/, "");
});

const Rating = z.object({
  /** The mean, from 1 to 5, if any rating counts. */
  stars: z.number().nullable(),
  raters: z.number(),
  /** What those raters have paid. */
  volume: Amount,
});
/** A tool's ratings, each weighted by what its account has paid the tool. */
export type Rating = z.infer<typeof Rating>;

export const Rated = z.object({
  tool_id: z.string(),
  stars: z.number(),
  /** If not, it will once the seller claims this account's cheques or vouchers. */
  counts: z.boolean(),
  fee: Amount,
  transaction: z.string(),
});
export type Rated = z.infer<typeof Rated>;

const ToolFields = z.object({
  tool_id: z.string(),
  name: z.string(),
  description: z.string(),
  owner: z.string(),
  revision: z.number(),
  /** The most that one call costs. */
  price_per_call: Amount,
  gateway_host: z.string().nullable(),
  age_days: z.number(),
  /** Accounts that have paid for it, by the indexer's word. */
  payers: z.number().optional(),
  /** Those of them that have paid on more than one day. */
  returning_payers: z.number().optional(),
  rating: Rating.optional(),
  /** The longest that a call may take, if its calls run as jobs. */
  job_timeout_secs: z.number().optional(),
});
/** A registry tool. A stranger wrote its name and description. */
export type Tool = z.infer<typeof ToolFields>;

const MatchedFunction = z
  .object({
    name: z.string(),
    price_in_tokens: z.string(),
    description: z.string().optional(),
    /** Enough to call it. Only the best matches have this, and a description. */
    inputSchema: z.record(z.string(), z.unknown()).optional(),
  })
  .transform(({ price_in_tokens: price, ...rest }) => ({ ...rest, price }));

export const Match = ToolFields.extend({
  matched_function: z.string().nullable(),
  /** Up to three that match, with that one first. */
  matched_functions: z.array(MatchedFunction),
  matched_function_price_in_tokens: z.string().optional(),
  lowest_price_in_tokens: z.string().optional(),
}).transform(({ matched_function_price_in_tokens, lowest_price_in_tokens, ...match }) => ({
  ...match,
  /** What a call of that function costs, or else of the cheapest one. */
  price: matched_function_price_in_tokens ?? lowest_price_in_tokens ?? match.price_per_call,
}));
export type Match = z.infer<typeof Match>;

const ToolFunction = z.object({
  name: z.string(),
  description: z.string(),
  inputSchema: z.record(z.string(), z.unknown()),
  /** Its price, if the tool's functions do not all cost the same. */
  price_in_tokens: z.string().optional(),
});
export type ToolFunction = z.infer<typeof ToolFunction>;

export const Description = ToolFields.extend({
  status: z.string(),
  functions: z.array(ToolFunction),
  /** Those that there was no room for. Describe each by its name. */
  other_functions: z.array(z.string()),
});
export type Description = z.infer<typeof Description>;

export const Receipt = z.object({
  tool_id: z.string(),
  function: z.string(),
  amount: Amount,
  /** A direct payment's chain fee, in the chain's token. */
  fee: Amount,
  time: z.number(),
  chequebook: z.number().nullable().default(null),
  channel: z.number().nullable(),
  transaction: z.string().nullable(),
  /** What is wrong with the seller's signed receipt, if anything is. */
  problem: z.string().optional(),
});
export type Receipt = z.infer<typeof Receipt>;

export const Job = z
  .object({
    job: z.string(),
    tool_id: z.string(),
    function: z.string(),
    status: z.enum(["running", "succeeded", "failed", "cancelled"]),
    price: Amount,
    started_at: z.number(),
    kept_until: z.number(),
    /** On the tool's own word. */
    progress: z.object({ progress: z.number(), total: z.number(), message: z.string() }).partial().nullable(),
  })
  .transform(({ job: id, ...rest }) => ({ id, ...rest }));
/** A call that goes on at its gateway. Times are Unix seconds. */
export type Job = z.infer<typeof Job>;

export const Balance = z.object({
  address: z.string(),
  currency: z.string().default("tokens"),
  spendable: Amount,
  in_channels: Amount,
  in_chequebooks: Amount,
  /** Direct payments that have bought nothing yet. */
  kept_payments: Amount,
  spent_today: Amount,
  left_today: Amount.nullable(),
});
export type Balance = z.infer<typeof Balance>;

export interface Answer {
  text: string;
  content: ContentBlock[];
  structured: Record<string, unknown> | undefined;
  /** Undefined for a free call. */
  receipt: Receipt | undefined;
  /** The seller's receipt, a JWS. Unless the `receipt` has a `problem`, it has been checked. */
  signedReceipt: string | undefined;
  /** Whether this is the answer of an earlier, slow call. Its receipt is then that call's. */
  shared: boolean;
}
