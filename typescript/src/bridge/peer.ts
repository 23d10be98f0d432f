/**
 * JSON-RPC with the Python runner, one message to a line. Either side may call the other while
 * its own call is open. `plugstate/_node/__init__.py` lists the methods.
 */

import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import {
  JSONRPCClient,
  JSONRPCErrorException,
  JSONRPCServer,
  JSONRPCServerAndClient,
} from "json-rpc-2.0";
import type { Verdict } from "../values/state.js";
import { describeError, RunnerError } from "./errors.js";

/** Both sides must have the same. Raise it with any change that the other would misread. */
export const PROTOCOL = 1;

const APPLICATION_ERROR = 1;
const ENDED = "The Python runner has ended.";

export class Peer {
  readonly closed: Promise<void>;
  /** How many additions to the protocol the runner knows. `_node/peer.py` lists them. */
  revision = 0;
  readonly #rpc: JSONRPCServerAndClient;

  constructor(stream: Duplex) {
    const client = new JSONRPCClient((message) => {
      if (!stream.writable) throw new Error(ENDED);
      stream.write(`${JSON.stringify(message)}\n`);
    });
    // By default it logs each error, whose text may hold a stored value.
    const server = new JSONRPCServer({ errorListener: () => {} });
    this.#rpc = new JSONRPCServerAndClient(server, client);
    createInterface({ input: stream })
      .on("line", (line) => this.#rpc.receiveAndSend(JSON.parse(line)).catch(() => {}))
      .on("error", () => {}); // The stream closes next.
    this.closed = new Promise((resolve) => stream.on("close", resolve)).then(() =>
      this.#rpc.rejectAllPendingRequests(ENDED),
    );
  }

  answer<Params>(method: string, handle: (params: Params) => unknown): void {
    this.#rpc.addMethod(method, async (params) => {
      try {
        return await handle(params);
      } catch (error) {
        const thrown = describeError(error);
        throw new JSONRPCErrorException(thrown.name, APPLICATION_ERROR, thrown);
      }
    });
  }

  /** A runner of release 1.1 fails on a field of a verdict that it does not know. */
  sendable(verdict: Verdict): Verdict {
    return this.revision >= 1 ? verdict : { ...verdict, dataKeys: undefined };
  }

  async call<Value>(method: string, params: object): Promise<Value> {
    try {
      return await this.#rpc.request(method, params);
    } catch (error) {
      const { data, message } = error as JSONRPCErrorException;
      throw new RunnerError(data ?? { name: "RunFailed", message });
    }
  }
}
