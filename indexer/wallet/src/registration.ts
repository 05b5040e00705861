// What `gateway add --owner` puts in its link: a JSON object and, after a dot, the compressed functions, each in base64url.

import { parsed } from "./gateway.js";
import { Problem } from "./problem.js";

/** The most that functions take as text. */
const FUNCTIONS_BYTES = 256 * 1024;

export interface Registration {
  chain: string;
  contract: string;
  owner: string;
  tool: string;
  /** The one that it changes, if the tool is registered. */
  revision: number | undefined;
  name: string;
  price: bigint;
  wallet: string | undefined;
  /** In SS58. */
  operator: string;
  operatorFunds: bigint;
  /** As the contract stores it. */
  definition: string;
  /** The hash of its functions. */
  manifest: string | undefined;
  /** Unless the chain has them already. */
  functions: { compressed: Uint8Array; text: Uint8Array } | undefined;
}

export const DAMAGED = "This link is cut short or damaged. Copy all that “toolbooth gateway add” printed.";

export async function readRegistration(fragment: string): Promise<Registration> {
  const [terms = "", functions = ""] = fragment.replace(/^#/, "").split(".");
  const json = parsed(() => new TextDecoder().decode(fromBase64(terms)));
  const text = (key: string, form = /^/) => {
    const value = json[key];
    if (typeof value !== "string" || !form.test(value)) throw new Problem(DAMAGED);
    return value;
  };
  const optional = (key: string, form: RegExp) => (json[key] === null ? undefined : text(key, form));
  const [address, hash, amount] = [/^0x[\da-f]{40}$/, /^0x[\da-f]{64}$/, /^\d{1,38}$/];
  const registration = {
    chain: text("chain", hash),
    contract: text("contract", address),
    owner: text("owner", address),
    tool: text("tool", /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/),
    revision: typeof json.revision === "number" ? json.revision : undefined,
    name: text("name"),
    price: BigInt(text("price", amount)),
    wallet: optional("wallet", address),
    operator: text("operator"),
    operatorFunds: BigInt(text("operator_funds", amount)),
    definition: text("definition"),
    manifest: optional("manifest", hash),
  };
  if (!functions && registration.manifest && registration.revision === undefined) throw new Problem(DAMAGED);
  try {
    const compressed = fromBase64(functions);
    return { ...registration, functions: functions ? { compressed, text: await inflate(compressed) } : undefined };
  } catch {
    throw new Problem(DAMAGED);
  }
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (letter) => letter.charCodeAt(0));
}

async function inflate(compressed: Uint8Array<ArrayBuffer>): Promise<Uint8Array> {
  const reader = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate")).getReader();
  const text = new Uint8Array(FUNCTIONS_BYTES);
  for (let length = 0; ; ) {
    const { done, value } = await reader.read();
    if (done) return text.slice(0, length);
    // This throws beyond the limit.
    text.set(value, length);
    length += value.length;
  }
}
