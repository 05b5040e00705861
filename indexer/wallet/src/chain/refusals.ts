// The contract's refusals in words.

import { Struct, u32, u64 } from "@polkadot-api/substrate-bindings";
import { toHex } from "@polkadot-api/utils";

import { Problem } from "../problem.js";

/** The variants of `ToolError`, in order. New ones are only added at the end. */
export const ERRORS = `MissingCreatorWallet UnusableAddress UnknownTool DuplicateId DuplicateName InvalidName
  DefinitionTooLarge FunctionsTooLarge BatchTooLarge NotOwner NotOperator NotTreasury NotOffered StaleRevision Paused
  Silent Deprecated NotPaused FreeTool Underpaid NothingToWithdraw WithdrawalRefused PeriodTooShort Overflow
  UnknownChannel NotPayer UnusableSessionKey EmptyDeposit ChannelClosing ChannelClosed CloseNotRequested
  CloseDelayRunning InvalidVoucher BeyondVoucher BeyondDeposit FractionalAmount UnusableAsset WrongAsset Underfunded
  AssetRefused ShortTransfer UnknownChequebook NotChequebookPayer ChequebookClosing ChequebookOpen Bounced InvalidCheque
  BeyondCheque NotReclaimed UnpaidShortfall NoShortfall ShortfallTooHigh InvalidStars`.split(/\s+/);

const SHORTFALLS_CHANGED = "What this chequebook owes has changed since you looked.";

/** For those that a page can meet. */
export const SENTENCES: Record<string, string> = {
  MissingCreatorWallet: "A tool with a price needs a payout wallet.",
  UnusableAddress: "That address is zero, a precompile or the registry itself, and cannot take money.",
  UnknownTool: "The chain has no such tool.",
  DuplicateId: "This tool is registered already.",
  DuplicateName: "Your account already has a tool of this name.",
  NotOwner: "Your account does not own this tool.",
  NotOffered: "This tool is not offered to your account.",
  StaleRevision: "The tool's price or record has changed since you looked. Look at it again.",
  Paused: "Its owner has paused this tool.",
  Silent: "This tool has sent no heartbeat for too long, so it cannot be paid.",
  Deprecated: "Its owner has retired this tool for good.",
  NotPaused: "This tool is not paused.",
  FreeTool: "This tool has become free.",
  NothingToWithdraw: "Your account has no credit.",
  WithdrawalRefused: "Your account cannot take this money: it may be frozen, or the amount below the asset's minimum.",
  UnusableSessionKey: "Anyone could sign for a key of zeros. Give the agent's real public key.",
  EmptyDeposit: "A deposit needs a balance above zero.",
  Underfunded: "The registry takes no money until whoever deployed it has sent it its float.",
  AssetRefused: "The asset refused the transfer. Your account may be frozen.",
  UnknownChequebook: "This chequebook is closed, and what was left has gone back to its payer.",
  NotChequebookPayer: "Your account did not open this chequebook.",
  ChequebookClosing: "This chequebook is closing already, which cannot be undone.",
  ChequebookOpen: "This chequebook is open. Close it first.",
  Bounced: "A cheque of this chequebook has bounced, so it takes no more money. Close it, and open another.",
  UnpaidShortfall: SHORTFALLS_CHANGED,
  NoShortfall: SHORTFALLS_CHANGED,
  ShortfallTooHigh: SHORTFALLS_CHANGED,
};

export class Refusal extends Problem {
  readonly variant: string;

  /** `output` is what a reverted message returned: `Ok(Err(ToolError))`. */
  constructor(output: Uint8Array) {
    const variant = (output[0] === 0 && output[1] === 1 ? ERRORS[output[2] ?? -1] : undefined) ?? "an unknown error";
    super(
      variant === "CloseDelayRunning"
        ? tooEarly(output.slice(3))
        : (SENTENCES[variant] ?? `The contract refuses this with ${variant}.`),
    );
    this.variant = variant;
  }
}

function tooEarly(fields: Uint8Array): string {
  const { time, block } = Struct({ time: u64, block: u32 }).dec(toHex(fields));
  const date = new Date(Number(time) * 1000).toLocaleString();
  return `The close delay is not over. It ends once the chain has reached both ${date} and block ${block}.`;
}
