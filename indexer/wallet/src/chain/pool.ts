// The pool in which a registry's asset buys the chain's token, for fees and deposits.

import { Problem } from "../problem.js";
import type { Asset } from "./contract.js";
import type { State } from "./node.js";

/** The chain's token, as an XCM location. */
export const TOKEN_LOCATION = { parents: 1, interior: { type: "Here", value: undefined } };

/** One transaction buys at most this fraction of a pool's tokens. */
const POOL_SHARE = 50n;
/** The rate may have risen by a quarter in this many blocks. */
const RECENT_BLOCKS = 200;
/** No token is worth more than this many of a dollar's asset. */
const MOST_DOLLARS = 100n;

/** Its number in `pallet-assets`, if it is that pallet's precompile. */
export function assetId({ address }: Asset): number | undefined {
  const id = /^0x([\da-f]{8})0{24}01200000$/.exec(address)?.[1];
  return id === undefined ? undefined : parseInt(id, 16);
}

/** Amounts here are in each side's own smallest unit. */
export class Pool {
  private constructor(
    private readonly state: State,
    private readonly asset: Asset,
    readonly location: unknown,
    private readonly reserves: [asset: bigint, tokens: bigint],
  ) {}

  static async of(state: State, asset: Asset): Promise<Pool | undefined> {
    const [id, pallet] = [assetId(asset), state.runtime.pallet("Assets")];
    if (id === undefined || !pallet || !state.runtime.hasApi("AssetConversionApi", "get_reserves")) return undefined;
    const junctions = [
      { type: "PalletInstance", value: pallet.index },
      { type: "GeneralIndex", value: BigInt(id) },
    ];
    const location = { parents: 0, interior: { type: "X2", value: junctions } };
    const reserves = await reservesAt(state, location);
    return reserves && new Pool(state, asset, location, reserves);
  }

  /** What `tokens` cost in the asset. */
  async price(tokens: bigint): Promise<bigint> {
    const method = "quote_price_tokens_for_exact_tokens";
    const price = await this.state.call<bigint | undefined>("AssetConversionApi", method, this.location, TOKEN_LOCATION, tokens, true);
    if (price === undefined) throw new Problem("The pool holds too little of the chain's token to pay this transaction's costs.");
    return price;
  }

  /** Refuses to buy `tokens` from a pool that is nearly empty, or whose rate looks wrong. */
  async checkRate(tokens: bigint, symbol: string) {
    const { state, reserves } = this;
    const [asset, held] = reserves;
    const badRate = (why: string) => new Problem(`Your account would have to swap ${symbol} for this transaction's costs, but ${why}.`);
    if (tokens * POOL_SHARE > held) throw badRate("the pool is too small");
    if (["USDC", "USDT"].includes(symbol) && asset * this.asset.unit > MOST_DOLLARS * held * state.runtime.ratio) {
      throw badRate(`the pool asks over ${MOST_DOLLARS.toString()} ${symbol} for a token`);
    }
    // A node may have pruned that state, and a young pool has none.
    const earlier = await state.node
      .request<string>("chain_getBlockHash", Math.max(state.number - RECENT_BLOCKS, 0))
      .then(async (hash) => reservesAt(await state.node.at(hash), this.location))
      .catch(() => undefined);
    if (earlier && 4n * asset * earlier[1] > 5n * earlier[0] * held) {
      throw badRate(`the pool's rate has risen by over a quarter in the last ${RECENT_BLOCKS} blocks`);
    }
  }
}

function reservesAt(state: State, location: unknown) {
  return state.call<[bigint, bigint] | undefined>("AssetConversionApi", "get_reserves", location, TOKEN_LOCATION);
}
