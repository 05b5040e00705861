// Find tools for AI agents, and pay for each call.

export { type CallOptions, type ConnectOptions, type SearchOptions, Toolbooth } from "./client.js";
export { type ErrorKind, ToolboothError } from "./error.js";
export type { Answer, Balance, Description, Job, Match, Rated, Rating, Receipt, Tool, ToolFunction } from "./models.js";
export { bridgeCommand } from "./program.js";
