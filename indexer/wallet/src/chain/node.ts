// A connection to a node, and the chain's state at one block.

import { createClient } from "@polkadot-api/raw-client";
import { fromHex, toHex } from "@polkadot-api/utils";
import { getWsProvider } from "@polkadot-api/ws-provider";
import { Bytes, Option, Vector, u32 } from "@polkadot-api/substrate-bindings";

import { Problem } from "../problem.js";
import { Runtime, type RuntimeVersion } from "./runtime.js";

/** How long the node has for one request, in milliseconds. */
const PATIENCE = 30_000;

/** The node gave no answer. It may have had the request all the same. */
export class Unreachable extends Problem {}

export class Node {
  private readonly client;
  private readonly runtimes = new Map<number, Runtime>();

  /** The provider reconnects by itself, and repeats the requests that were not answered. */
  constructor(private readonly url: string) {
    this.client = createClient(getWsProvider(url));
  }

  request<T>(method: string, ...params: unknown[]): Promise<T> {
    return new Promise<T>((onSuccess, onError) => {
      const cancel = this.client.request(method, params, { onSuccess, onError });
      setTimeout(() => {
        cancel();
        onError(new Unreachable(`The node at ${new URL(this.url).host} does not answer.`));
      }, PATIENCE);
    });
  }

  close() {
    this.client.disconnect();
  }

  async best(): Promise<State> {
    return this.at(await this.request("chain_getBlockHash"));
  }

  async finalized(): Promise<State> {
    return this.at(await this.request("chain_getFinalizedHead"));
  }

  async at(hash: string): Promise<State> {
    const [header, version] = await Promise.all([
      this.request<{ number: string }>("chain_getHeader", hash),
      this.request<RuntimeVersion>("state_getRuntimeVersion", hash),
    ]);
    const runtime = this.runtimes.get(version.specVersion) ?? new Runtime(version, await this.metadata(hash));
    this.runtimes.set(version.specVersion, runtime);
    return new State(this, hash, Number(header.number), runtime);
  }

  /** Only version 16 tells which extensions a version 4 transaction carries. */
  private async metadata(hash: string): Promise<Uint8Array> {
    const call = (method: string, input: string) => this.request<string>("state_call", `Metadata_${method}`, input, hash);
    const versions = Vector(u32).dec(await call("metadata_versions", "0x"));
    const version = u32.enc(versions.includes(16) ? 16 : 15);
    const metadata = Option(Bytes()).dec(await call("metadata_at_version", toHex(version)));
    if (!metadata) throw new Problem("This chain's metadata is too old for this page.");
    return metadata;
  }
}

export class State {
  constructor(
    readonly node: Node,
    readonly hash: string,
    readonly number: number,
    readonly runtime: Runtime,
  ) {}

  /** A storage entry, decoded by `runtime`. It is undefined if it is missing and has no default. */
  async storage<T>(pallet: string, entry: string, key: unknown[] = [], runtime = this.runtime): Promise<T> {
    const item = runtime.codecs.buildStorage(pallet, entry);
    const stored = await this.node.request<string | null>("state_getStorage", item.keys.enc(...key), this.hash);
    return (stored === null ? item.fallback : item.value.dec(stored)) as T;
  }

  async call<T>(api: string, method: string, ...args: unknown[]): Promise<T> {
    return this.callEncoded(api, method, this.runtime.codecs.buildRuntimeCall(api, method).args.enc(args));
  }

  async callEncoded<T>(api: string, method: string, input: Uint8Array): Promise<T> {
    const output = await this.node.request<string>("state_call", `${api}_${method}`, toHex(input), this.hash);
    return this.runtime.codecs.buildRuntimeCall(api, method).value.dec(fromHex(output)) as T;
  }
}
