// The client. It starts the program's MCP bridge, which holds the wallet and the policy.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { type CallToolResult, type ContentBlock, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

import { ToolboothError, errorOf } from "./error.js";
import { type Answer, Balance, Description, Job, Match, Rated, Receipt } from "./models.js";
import { bridgeCommand } from "./program.js";

/** The bridge reports progress each second, so this much silence means that it is stuck. */
const TIMEOUT_MS = 30 * 60 * 1000;
const JOB = "toolbooth/job";

export interface ConnectOptions {
  /** Options of `toolbooth mcp`, such as `["--signer", "agent"]`. */
  options?: string[];
  /** Under a supervised policy, it is asked before each payment. */
  approve?: (question: string) => boolean | Promise<boolean>;
}

export interface SearchOptions {
  /** The most that a call may cost, such as "0.25". */
  maxPrice?: string;
  limit?: number;
  sort?: "relevance" | "rating";
  /** The fewest stars, from 1 to 5. */
  minRating?: number;
}

export interface CallOptions {
  /** The most to pay, such as "0.25". */
  maxPrice?: string;
  /** After a slow call, the same call shares its answer for a time. This buys a new one. */
  again?: boolean;
}

/** Finds tools and pays for calls. */
export class Toolbooth {
  private constructor(private readonly bridge: Client) {}

  /** Runs `toolbooth mcp` with this process's environment, until `close`. */
  static async connect({ options, approve }: ConnectOptions = {}): Promise<Toolbooth> {
    const capabilities = approve ? { elicitation: {} } : {};
    const bridge = new Client({ name: "toolbooth", version: "1" }, { capabilities });
    if (approve) {
      bridge.setRequestHandler(ElicitRequestSchema, async ({ params }) => ({
        action: (await approve(params.message)) ? "accept" : "decline",
      }));
    }
    await bridge.connect(new StdioClientTransport(bridgeCommand(options))).catch((cause: unknown) => {
      const message = "`toolbooth mcp` did not start: its standard error says why";
      throw new ToolboothError("BridgeFailed", "other", message, false, { cause });
    });
    return new Toolbooth(bridge);
  }

  close(): Promise<void> {
    return this.bridge.close();
  }

  /** Tools that this wallet can call, best first. */
  async search(query: string, { maxPrice, limit, sort, minRating }: SearchOptions = {}): Promise<Match[]> {
    const found = await this.ask("search", { query, max_price: maxPrice, limit, sort, min_rating: minRating });
    return z.array(Match).parse(found.structuredContent?.tools);
  }

  /** A tool's price and functions. `tool` is an id, or OWNER/NAME. */
  async describe(tool: string, name?: string): Promise<Description> {
    return Description.parse((await this.ask("describe", { tool, function: name })).structuredContent);
  }

  /** Pays for one call, within the policy and the price that was last shown. It waits for a job's end. */
  async call(tool: string, name: string, args: object = {}, { maxPrice, again }: CallOptions = {}): Promise<Answer> {
    return answerOf(await this.ask("call", { tool, function: name, arguments: args, max_price: maxPrice, again }));
  }

  /**
   * Starts a call, which any later connection with this wallet can collect by the job's id. Until then the same
   * call gives the same job, unless it has `again`.
   */
  async startJob(tool: string, name: string, args: object = {}, { maxPrice, again }: CallOptions = {}): Promise<Job> {
    const call = { tool, function: name, arguments: args, max_price: maxPrice, again };
    return Job.parse((await this.ask("call", call, "detach"))._meta?.[JOB]);
  }

  /** Waits for a job's end, and gives or throws what its call would have. */
  async waitJob(job: string): Promise<Answer> {
    return answerOf(await this.ask("job", { job }));
  }

  /** Stops a job, which then costs nothing. One that has succeeded already stays so. */
  async cancelJob(job: string): Promise<Job> {
    return Job.parse((await this.ask("job", { job, cancel: true })).structuredContent);
  }

  /** This wallet's jobs as they stand now, oldest first. */
  async jobs(): Promise<Job[]> {
    return z.array(Job).parse((await this.ask("job", {})).structuredContent?.jobs);
  }

  /** Gives a tool that this account has paid from 1 to 5 stars, for a chain fee. */
  async rate(tool: string, stars: number): Promise<Rated> {
    return Rated.parse((await this.ask("rate_tool", { tool, stars })).structuredContent);
  }

  async balance(): Promise<Balance> {
    return Balance.parse((await this.ask("balance", { receipts: 0 })).structuredContent);
  }

  /** The latest paid calls, newest first. The wallet keeps 100. */
  async receipts(limit = 100): Promise<Receipt[]> {
    return z.array(Receipt).parse((await this.ask("balance", { receipts: limit })).structuredContent?.receipts);
  }

  private async ask(name: string, args: Record<string, unknown>, ifJob = "wait"): Promise<CallToolResult> {
    const patience = { timeout: TIMEOUT_MS, resetTimeoutOnProgress: true, onprogress: () => undefined };
    const request = this.bridge.callTool({ name, arguments: args, _meta: { [JOB]: ifJob } }, undefined, patience);
    const result = (await request.catch((cause: unknown) => {
      throw new ToolboothError("BridgeFailed", "unavailable", `the bridge failed: ${String(cause)}`, false, { cause });
    })) as CallToolResult;
    if (result.isError) throw errorOf(textOf(result.content), result._meta?.["toolbooth/error"]);
    return result;
  }
}

function answerOf({ _meta: meta = {}, structuredContent: structured, content: blocks }: CallToolResult): Answer {
  const [paid, shared] = [meta["toolbooth/receipt"], "toolbooth/shared" in meta];
  const receipt = Receipt.optional().parse(paid);
  const signedReceipt = z.object({ signed: z.string().optional() }).optional().parse(paid)?.signed;
  // The bridge adds a sentence for models about each of those two.
  const content = blocks.slice(0, blocks.length - Number(!!receipt) - Number(shared));
  delete structured?.["toolbooth/notices"];
  return { text: textOf(content), content, structured, receipt, signedReceipt, shared };
}

function textOf(content: ContentBlock[]): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
