// The `toolbooth` program that this package holds.

import { fileURLToPath } from "node:url";

/**
 * How an MCP client starts `toolbooth mcp` with these `options`. It includes this process's
 * environment, of which MCP clients pass on little by themselves.
 */
export function bridgeCommand(options: string[] = []) {
  return {
    command: fileURLToPath(new URL("../bin/toolbooth", import.meta.url)),
    args: ["mcp", ...options],
    env: { ...process.env } as Record<string, string>,
  };
}
