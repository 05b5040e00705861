// One deployment of the contract, as its node has it now.

import { Blake2256 } from "@polkadot-api/substrate-bindings";
import { toHex } from "@polkadot-api/utils";

import type { Currency } from "../amount.js";
import type { Status } from "../indexer.js";
import { Problem } from "../problem.js";
import { accountBytes, parseAddress } from "./address.js";
import { type Asset, type Read, type Shortfall, type Tool, reads } from "./contract.js";
import { Extrinsic } from "./extrinsic.js";
import { Node } from "./node.js";
import { type Quote, assetBalance, quote, tokenBalance } from "./quote.js";
import { type Step, rehearse } from "./rehearsal.js";
import { isMapped, read } from "./revive.js";
import { type Outcome, type Pending, follow, submit } from "./transaction.js";
import { type Account, type ChainFacts, type Sender, type Wallet, devWallet } from "./wallets.js";

/** How many blocks a transaction is valid for, at most: about half an hour on Hub. */
const LONGEST_LIFE = 1024;
/** With fewer blocks left than this, it is not worth signing. */
const SHORTEST_LIFE = 16;
/** The most entries that one read of a list gives. */
const PAGE = 64;

interface Facts {
  /** The version of the contract. */
  version: number;
  asset: Asset | undefined;
  /** In seconds. */
  closeDelay: number;
  isDev: boolean;
  chain: ChainFacts;
}

export class Registry {
  /** What prices and deposits are in. */
  readonly currency: Currency;
  /** The chain's token. */
  readonly token: Currency;
  readonly contract: string;
  private readonly genesis: string;

  private constructor(
    private readonly node: Node,
    status: Status,
    readonly facts: Facts,
  ) {
    this.currency = { symbol: status.token_symbol, unit: facts.asset?.unit ?? 1n };
    this.token = { symbol: status.native_symbol, unit: 1n };
    this.contract = status.contract;
    this.genesis = status.chain;
  }

  static async open(url: string, status: Status): Promise<Registry> {
    const node = new Node(url);
    try {
      if ((await node.request("chain_getBlockHash", 0)) !== status.chain) {
        throw new Problem("The node that this site names is on another chain than its registry.");
      }
      const [state, chain, type] = await Promise.all([
        node.best(),
        node.request<string>("system_chain"),
        node.request<unknown>("system_chainType"),
      ]);
      const ask = <T>(what: Read<T>) => read(state, status.contract, what);
      const [version, { closeDelay }] = await Promise.all([ask(reads.version()), ask(reads.info())]);
      return new Registry(node, status, {
        version,
        asset: version >= 3 ? (await ask(reads.settings())).asset : undefined,
        closeDelay,
        isDev: type === "Development" || type === "Local",
        chain: { chain, tokenSymbol: status.native_symbol, tokenDecimals: status.native_decimals },
      });
    } catch (error) {
      node.close();
      throw error;
    }
  }

  private async read<T>(what: Read<T>): Promise<T> {
    return read(await this.node.best(), this.contract, what);
  }

  findTool(id: string) {
    return this.read(reads.tool(id));
  }

  async tool(id: string): Promise<Tool> {
    const tool = await this.findTool(id);
    if (!tool) throw new Problem("The chain has no such tool.");
    return tool;
  }

  async chequebook(id: number) {
    const chequebook = await this.read(reads.chequebook(id));
    if (!chequebook) throw new Problem("This chequebook is closed, and what was left has gone back to its payer.");
    return chequebook;
  }

  /** What a chequebook still owes for bounced cheques. */
  async shortfalls(id: number): Promise<Shortfall[]> {
    if (this.facts.version < 4) return [];
    const all = new Map<string, Shortfall>();
    for (let start: string | undefined; ; ) {
      const page: Shortfall[] = await this.read(reads.shortfalls(id, start));
      for (const shortfall of page) all.set(shortfall.tool, shortfall);
      if (page.length < PAGE) return [...all.values()].filter(({ amount }) => amount > 0n);
      start = page.at(-1)?.tool;
    }
  }

  credit(address: string) {
    return this.read(reads.credit(address));
  }

  /** What an account can spend, with the registry's currency first. */
  async balances(account: Account): Promise<[bigint, Currency][]> {
    const [state, { asset }] = [await this.node.best(), this.facts];
    const { spendable } = await tokenBalance(state, account.id);
    const tokens: [bigint, Currency] = [spendable * state.runtime.ratio, this.token];
    return asset ? [[await assetBalance(state, asset, senderOf(account)), this.currency], tokens] : [tokens];
  }

  /** The address for a payout wallet, with the steps that make money sent there reach it and nobody else. */
  async payee(typed: string): Promise<{ address: string; steps: Step[] }> {
    const { address, account } = parseAddress(typed, "payout wallet");
    if (!this.facts.isDev && (await devWallet().accounts()).some((known) => known.address === address)) {
      throw new Problem("That payout wallet is a development account, whose key everyone knows.");
    }
    const state = await this.node.best();
    if (!account || (await isMapped(state, address))) return { address, steps: [] };
    const { providers, sufficients } = await state.storage<Record<"providers" | "sufficients", number>>("System", "Account", [account]);
    if (providers + sufficients === 0 || !state.runtime.hasCall("Revive", "batch_map_accounts")) {
      throw new Problem("The chain does not know that payout wallet yet, so money would not reach it. Send it some first.");
    }
    return { address, steps: [{ map: account }] };
  }

  /** Throws if the contract would refuse `steps`, or the account cannot afford them. */
  async quote(account: Account, steps: Step[], laterFees = 0): Promise<Quote> {
    const [state, sender] = [await this.node.best(), senderOf(account)];
    const { contract, currency, token } = this;
    const { asset } = this.facts;
    // The dry run of an unmapped account passes, and its transaction would fail.
    const mapping = (await isMapped(state, account.address)) ? [] : [{ map: account.id }];
    const rehearsal = await rehearse(state, { contract, asset }, sender.bytes, [...mapping, ...steps]);
    return quote({ state, sender, token, currency, asset }, rehearsal, laterFees);
  }

  /** Its life is counted from a finalized block, so that no fork can take its start away. */
  async sign(wallet: Wallet, account: Account, { call, feeAsset }: Quote): Promise<Pending> {
    const [birth, best, nonce] = await Promise.all([
      this.node.finalized(),
      this.node.best(),
      this.node.request<number>("system_accountNextIndex", account.id),
    ]);
    const hashesKept = Number(best.runtime.constant("System", "BlockHashCount"));
    const period = 2 ** Math.floor(Math.log2(Math.min(hashesKept, LONGEST_LIFE)));
    if (best.number - birth.number + SHORTEST_LIFE > period) {
      throw new Problem("The chain has not finalized a block for too long. Try again when it does.");
    }
    const terms = { genesis: this.genesis, birth, period, nonce, feeAsset };
    const extrinsic = new Extrinsic(best.runtime, senderOf(account), call, terms);
    const bytes = extrinsic.signed(await wallet.sign(extrinsic, this.facts.chain));
    const hash = toHex(Blake2256(bytes));
    return { bytes: toHex(bytes), hash, signer: account.id, nonce, birth: birth.number, last: birth.number + period };
  }

  submit(pending: Pending) {
    return submit(this.node, pending);
  }

  follow(pending: Pending): Promise<Outcome> {
    return follow(this.node, this.contract, pending);
  }
}

function senderOf(account: Account): Sender {
  const bytes = accountBytes(account.id);
  if (!bytes) throw new Problem("Connect your wallet again.");
  return { ...account, bytes };
}
