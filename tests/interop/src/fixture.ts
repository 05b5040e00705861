// A legacy Streamable HTTP server with the functions that the conformance suite's scenarios call.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

type Block = CallToolResult["content"][number];

const text = (text: string): Block => ({ type: "text", text });
const image: Block = { type: "image", mimeType: "image/png", data: btoa("a picture") };
const audio: Block = { type: "audio", mimeType: "audio/wav", data: btoa("a sound") };
const resource: Block = {
  type: "resource",
  resource: { uri: "test://note", mimeType: "text/plain", text: "a note" },
};

const FIXED: Record<string, CallToolResult> = {
  test_simple_text: { content: [text("some text")] },
  test_image_content: { content: [image] },
  test_audio_content: { content: [audio] },
  test_embedded_resource: { content: [resource] },
  test_multiple_content_types: { content: [text("three kinds"), image, resource] },
  test_error_handling: { content: [text("it failed")], isError: true },
};

function newServer(): McpServer {
  const info = { name: "conformance-fixture", version: "1.0.0" };
  const mcp = new McpServer(info, { capabilities: { logging: {} } });
  const about = { description: "For a scenario" };
  for (const [name, result] of Object.entries(FIXED)) {
    mcp.registerTool(name, about, () => result);
  }

  mcp.registerTool("test_tool_with_logging", about, async (call) => {
    for (const data of ["one", "two", "three"]) {
      await call.sendNotification({ method: "notifications/message", params: { level: "info", data } });
    }
    return { content: [text("logged")] };
  });
  mcp.registerTool("test_tool_with_progress", about, async (call) => {
    const progressToken = call._meta?.progressToken ?? "none";
    for (const progress of [0, 50, 100]) {
      const params = { progressToken, progress, total: 100 };
      await call.sendNotification({ method: "notifications/progress", params });
    }
    return { content: [text("finished")] };
  });

  // This request goes out on the session's own stream, and the next on that of the call.
  mcp.registerTool("test_sampling", about, async () => {
    const { content } = await mcp.server.createMessage({
      messages: [{ role: "user", content: { type: "text", text: "Say something" } }],
      maxTokens: 100,
    });
    return { content: [text(JSON.stringify(content))] };
  });
  mcp.registerTool("test_elicitation", about, async (call) => {
    const answer = await mcp.server.elicitInput(
      {
        message: "Who are you?",
        requestedSchema: { type: "object", properties: { username: { type: "string" } } },
      },
      { relatedRequestId: call.requestId },
    );
    return { content: [text(JSON.stringify(answer))] };
  });
  return mcp;
}

const sessions = new Map<unknown, StreamableHTTPServerTransport>();

async function newSession(): Promise<StreamableHTTPServerTransport> {
  const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => void sessions.set(id, transport),
  });
  await newServer().connect(transport);
  return transport;
}

createServer((request, response) => {
  const session = sessions.get(request.headers["mcp-session-id"]) ?? newSession();
  void Promise.resolve(session).then((transport) => transport.handleRequest(request, response));
}).listen(0, "127.0.0.1");
