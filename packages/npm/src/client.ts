// The client. It starts the program's MCP bridge, which holds the wallet and the policy.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { type CallToolResult, type ContentBlock, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

import { ToolboothError, errorOf } from "./error.js";
import { type Answer, Balance, Description, Match, Receipt } from "./models.js";
import { bridgeCommand } from "./program.js";

/** Beyond the bridge's own waits: for the owner's answer, for the chain and for the tool. */
const TIMEOUT_MS = 30 * 60 * 1000;

export interface ConnectOptions {
  /** Options of `toolbooth mcp`, such as `["--signer", "agent"]`. */
  options?: string[];
  /** Under a supervised policy, it is asked before each payment. */
  approve?: (question: string) => boolean | Promise<boolean>;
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
  async search(query: string, { maxPrice, limit }: { maxPrice?: string; limit?: number } = {}): Promise<Match[]> {
    const found = await this.ask("search", { query, max_price: maxPrice, limit });
    return z.array(Match).parse(found.structuredContent?.tools);
  }

  /** A tool's price and functions. `tool` is an id, or OWNER/NAME. */
  async describe(tool: string, name?: string): Promise<Description> {
    return Description.parse((await this.ask("describe", { tool, function: name })).structuredContent);
  }

  /** Pays for one call, within the policy and the price that was last shown. */
  async call(tool: string, name: string, args: object = {}, { maxPrice, again }: CallOptions = {}): Promise<Answer> {
    const result = await this.ask("call", { tool, function: name, arguments: args, max_price: maxPrice, again });
    const { _meta: meta = {}, structuredContent: structured } = result;
    const [receipt, shared] = [Receipt.optional().parse(meta["toolbooth/receipt"]), "toolbooth/shared" in meta];
    // The bridge adds a sentence for models about each of those two.
    const content = result.content.slice(0, result.content.length - Number(!!receipt) - Number(shared));
    delete structured?.["toolbooth/notices"];
    return { text: textOf(content), content, structured, receipt, shared };
  }

  async balance(): Promise<Balance> {
    return Balance.parse((await this.ask("balance", { receipts: 0 })).structuredContent);
  }

  /** The latest paid calls, newest first. The wallet keeps 100. */
  async receipts(limit = 100): Promise<Receipt[]> {
    return z.array(Receipt).parse((await this.ask("balance", { receipts: limit })).structuredContent?.receipts);
  }

  private async ask(name: string, args: Record<string, unknown>): Promise<CallToolResult> {
    const request = this.bridge.callTool({ name, arguments: args }, undefined, { timeout: TIMEOUT_MS });
    const result = (await request.catch((cause: unknown) => {
      throw new ToolboothError("BridgeFailed", "unavailable", `the bridge failed: ${String(cause)}`, false, { cause });
    })) as CallToolResult;
    if (result.isError) throw errorOf(textOf(result.content), result._meta?.["toolbooth/error"]);
    return result;
  }
}

function textOf(content: ContentBlock[]): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
