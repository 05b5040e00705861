// Decodes the registry's events, as far as the baseline's tables need.

import { Src } from "@subsquid/scale-codec";

export type Body =
  | { kind: "registered"; tool: Buffer; owner: Buffer; price: bigint; name: string; json: string }
  | { kind: "heartbeat"; tool: Buffer }
  | { kind: "paid"; tool: Buffer; payer: Buffer; amount: bigint }
  | { kind: "other" };

export interface Logged {
  sequence: bigint;
  block: number;
  timestamp: bigint;
  data: Buffer;
  body: Body;
}

// Positions in the contract's `Event` enum.
const REGISTERED = 3;
const HEARTBEAT = 9;
const PAID = 10;

export function decode(block: number, hex: string): Logged {
  const data = Buffer.from(hex.slice(2), "hex");
  const source = new Src(data);
  const sequence = source.u64();
  source.u32(); // previous_block
  const timestamp = source.u64();
  return { sequence, block, timestamp, data, body: body(source) };
}

function body(source: Src): Body {
  const bytes = (length: number) => Buffer.from(source.bytes(length));
  const skipOptionalAddress = () => source.bool() && bytes(20);
  switch (source.u8()) {
    case REGISTERED: {
      const [owner, tool, price] = [bytes(20), bytes(16), source.u128()];
      skipOptionalAddress(); // wallet
      skipOptionalAddress(); // operator
      source.u8(); // status
      return { kind: "registered", owner, tool, price, name: source.str(), json: source.str() };
    }
    case HEARTBEAT:
      return { kind: "heartbeat", tool: bytes(16) };
    case PAID: {
      const [tool, , payer] = [bytes(16), source.u32(), bytes(20), bytes(20)];
      return { kind: "paid", tool, payer, amount: source.u128() };
    }
    default:
      return { kind: "other" };
  }
}
