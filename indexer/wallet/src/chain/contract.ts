// The registry's messages and events, as docs/reference/contract.md specifies them. Its types never change.

import {
  Blake2256,
  Bytes,
  type Codec,
  type CodecType,
  Keccak256,
  Option,
  SizedBytes,
  Struct,
  Variant,
  Vector,
  _void,
  bool,
  enhanceCodec,
  str,
  u8,
  u32,
  u64,
  u128,
} from "@polkadot-api/substrate-bindings";
import { mergeUint8, toHex } from "@polkadot-api/utils";

export const keccak = (bytes: Uint8Array) => toHex(Keccak256(bytes));

const Address = SizedBytes(20);
const Hash = SizedBytes(32);
/** Ids, counts and times, which stay far below 2^53. */
const count = enhanceCodec(u64, (value: number) => BigInt(value), Number);
const ToolId = enhanceCodec(
  SizedBytes(16),
  (uuid: string) => `0x${uuid.replaceAll("-", "")}`,
  (hex) => hex.replace(/^0x(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
);

const Status = Variant({ Active: _void, Paused: _void, Silent: _void, Deprecated: _void });
const Manifest = Struct({ hash: Hash, parts: Vector(Struct({ block: u32, sequence: count })) });
const Listing = Struct({ name: str, definition: Bytes(), manifest: Option(Manifest) });
const Tool = Struct({
  id: ToolId,
  owner: Address,
  offeredTo: Option(Address),
  operator: Option(Address),
  wallet: Option(Address),
  price: u128,
  revision: u32,
  status: Status,
  createdAt: count,
  lastSeenAt: count,
  calls: u64,
  volume: u128,
  listing: Listing,
});
const Terms = Struct({ id: ToolId, price: u128, wallet: Option(Address), operator: Option(Address) });
const Change = Struct({ price: Option(u128), wallet: Option(Address), listing: Option(Listing) });
const Deposit = Struct({ balance: u128, bond: u128 });
const Chequebook = Struct({
  id: count,
  payer: Address,
  key: Hash,
  balance: u128,
  bond: u128,
  claimed: u128,
  bounced: bool,
  status: Variant({ Open: _void, Closing: Struct({ since: count, block: u32 }), Closed: _void }),
});
const Shortfall = Struct({ tool: ToolId, amount: u128, revision: u32, calls: u64, memo: Hash });
/** The start of `Info`. */
const Info = Struct({ genesis: Hash, livenessTtl: u32, closeDelay: u32, deployedAt: u32, treasury: Address });
const Settings = Struct({ closeDelayBlocks: u32, asset: Option(Struct({ address: Address, unit: u128 })) });

export type Tool = CodecType<typeof Tool>;
export type Listing = CodecType<typeof Listing>;
export type Deposit = CodecType<typeof Deposit>;
export type Shortfall = CodecType<typeof Shortfall>;
export type Asset = NonNullable<CodecType<typeof Settings>["asset"]>;

/** A message that changes something. */
export interface Message {
  input: Uint8Array;
  /** What it takes from the signer, in the registry's currency. */
  amount?: bigint;
  /** The wallets that it pays, beside the treasury. */
  pays?: string[];
}

/** A message that only reads. */
export interface Read<T> {
  input: Uint8Array;
  output: Codec<T>;
}

function encode(name: string, ...args: Uint8Array[]) {
  return { input: mergeUint8([Blake2256(new TextEncoder().encode(name)).slice(0, 4), ...args]) };
}

export const reads = {
  version: () => ({ ...encode("version"), output: u32 }),
  info: () => ({ ...encode("info"), output: Info }),
  settings: () => ({ ...encode("settings"), output: Settings }),
  tool: (id: string) => ({ ...encode("tool", ToolId.enc(id)), output: Option(Tool) }),
  credit: (address: string) => ({ ...encode("credit", Address.enc(address)), output: u128 }),
  chequebook: (id: number) => ({ ...encode("chequebook", count.enc(id)), output: Option(Chequebook) }),
  shortfalls: (id: number, start?: string) => ({
    ...encode("shortfalls", count.enc(id), Option(ToolId).enc(start)),
    output: Vector(Shortfall),
  }),
};

export const messages = {
  pay: ({ id, revision, price, wallet }: Tool, memo: string): Message => ({
    ...encode("pay", ToolId.enc(id), u32.enc(revision), Hash.enc(memo)),
    amount: price,
    pays: wallet ? [wallet] : [],
  }),
  rate: (tool: string, stars: number): Message =>
    encode("rate", Vector(Struct({ tool: ToolId, stars: u8 })).enc([{ tool, stars }])),

  openChequebook: (key: string, deposit: Deposit): Message => ({
    ...encode("open_chequebook", Hash.enc(key), Deposit.enc(deposit)),
    amount: deposit.balance + deposit.bond,
  }),
  topUpChequebook: (id: number, deposit: Deposit): Message => ({
    ...encode("top_up_chequebook", count.enc(id), Deposit.enc(deposit)),
    amount: deposit.balance + deposit.bond,
  }),
  closeChequebook: (id: number): Message => encode("request_chequebook_close", count.enc(id)),
  reclaimChequebook: (id: number): Message => encode("reclaim_chequebook", count.enc(id)),
  payShortfalls: (id: number, owed: Shortfall[], pays: string[], reclaim: boolean): Message => ({
    ...encode("pay_shortfalls", count.enc(id), Vector(Struct({ tool: ToolId, amount: u128 })).enc(owed), bool.enc(reclaim)),
    amount: owed.reduce((total, { amount }) => total + amount, 0n),
    pays,
  }),

  upload: (part: Uint8Array): Message => encode("upload", Bytes().enc(part)),
  register: (terms: CodecType<typeof Terms>, listing: Listing): Message => {
    const registrations = Vector(Struct({ terms: Terms, status: Status, listing: Listing }));
    return encode("register", registrations.enc([{ terms, status: { type: "Active", value: undefined }, listing }]));
  },
  update: ({ id, revision }: Tool, { price, wallet, listing }: Partial<CodecType<typeof Change>>): Message =>
    encode("update", ToolId.enc(id), u32.enc(revision), Change.enc({ price, wallet, listing })),
  setOperator: (id: string, operator: string): Message =>
    encode("set_operator", ToolId.enc(id), Option(Address).enc(operator)),
  pause: (id: string): Message => encode("pause", ToolId.enc(id)),
  resume: (id: string): Message => encode("resume", ToolId.enc(id)),
  offer: (id: string, to?: string): Message => encode("offer_ownership", ToolId.enc(id), Option(Address).enc(to)),
  accept: ({ id, revision }: Tool, wallet: string): Message =>
    encode("accept_ownership", ToolId.enc(id), u32.enc(revision), Option(Address).enc(wallet)),
  withdraw: (to: string): Message => encode("withdraw", Address.enc(to)),
};

/** The places in `Event` of those that a page needs. */
export const EVENTS = { FunctionsPart: 2, Paid: 10, ChequebookOpened: 21 };

/** What a transaction's events tell. */
export interface Effects {
  /** The sequence number of each part that it uploaded. */
  parts: number[];
  /** The sequence number of its direct payment. */
  payment?: number;
  /** The chequebook that it opened. */
  chequebook?: number;
}

/** The start of `Logged`. */
const Logged = Struct({ sequence: count, previousBlock: u32, timestamp: u64, variant: u8 });
const Opened = Struct({ logged: Logged, chequebook: count });

export function effectsOf(events: Uint8Array[]): Effects {
  const effects: Effects = { parts: [] };
  for (const event of events.map(toHex)) {
    const { sequence, variant } = Logged.dec(event);
    if (variant === EVENTS.FunctionsPart) effects.parts.push(sequence);
    if (variant === EVENTS.Paid) effects.payment = sequence;
    if (variant === EVENTS.ChequebookOpened) effects.chequebook = Opened.dec(event).chequebook;
  }
  return effects;
}
