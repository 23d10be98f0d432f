/** `ctx.persisted`: a copy of the runner's, whose writes the runner carries out. */

import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { InterruptedCreate, Persisted } from "../plug.js";
import { toJson } from "../values/converting.js";
import type { Json } from "../values/json.js";
import { type Judged, judgeGiven } from "../values/state.js";
import { run } from "../values/steps.js";
import { TransformedTexts } from "../values/transforms.js";
import { parse } from "../values/validation.js";
import type { Peer } from "./peer.js";
import { Pending } from "./pending.js";

export type SentInterrupted = Omit<InterruptedCreate, "startedAt"> & { startedAt: string };

export interface RecordState {
  exists: boolean;
  stored: Json;
  interrupted: SentInterrupted | null;
  changedInputs: string[];
}

interface Contents {
  exists: boolean;
  value: unknown;
}

/** A write that the runner has not answered. It has no `contents` if it is certain to fail. */
interface OpenWrite {
  contents: Contents | undefined;
}

/** The `creating()` blocks around the code that is running, outermost first. */
const enclosingCreates = new AsyncLocalStorage<number[]>();
let createsBegun = 0;

export class RecordCopy {
  readonly persisted: Persisted<unknown>;
  readonly #schema: StandardSchemaV1 | undefined;
  readonly #peer: Peer;
  readonly #context: number;
  readonly #writes = new Pending();
  readonly #creates = new Pending();
  readonly #openWrites = new Set<OpenWrite>();
  readonly #openCreates = new Set<number>();
  readonly #transformed = new TransformedTexts();
  #state: RecordState = { exists: false, stored: null, interrupted: null, changedInputs: [] };
  #storedValue: unknown;
  /** What the plug has read. The runner assumes that the plug's next write has dealt with it. */
  readonly #read = new Set<"interrupted" | "changedInputs">();
  #lastSent: Promise<unknown> = Promise.resolve();
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(schema: StandardSchemaV1 | undefined, peer: Peer, context: number) {
    this.#schema = schema;
    this.#peer = peer;
    this.#context = context;
    const copy = this;
    const persisted: Persisted<unknown> = {
      get value() {
        return copy.#contents.value;
      },
      get exists() {
        return copy.#contents.exists;
      },
      get interrupted() {
        copy.#read.add("interrupted");
        const { interrupted } = copy.#state;
        return interrupted ? readInterrupted(interrupted) : undefined;
      },
      get changedInputs() {
        copy.#read.add("changedInputs");
        return new Set(copy.#state.changedInputs);
      },
      set: (value) => this.#set(value),
      clear: () => this.#write("clear", { contents: { exists: false, value: undefined } }, {}),
      creating: (create) => this.#creates.add(this.#creating(create)),
    };
    // Logging or spreading the context must not count as reading these two.
    const hidden = { enumerable: false };
    this.persisted = Object.defineProperties(persisted, {
      interrupted: hidden,
      changedInputs: hidden,
    });
  }

  /** Takes over what the runner says the record holds. */
  async adopt(state: RecordState): Promise<void> {
    const text = (each: RecordState) => each.exists && JSON.stringify(each.stored);
    if (text(state) !== text(this.#state)) {
      const schema = state.exists ? this.#schema : undefined;
      this.#storedValue = schema && (await run(parse(schema, state.stored)));
      if (schema) this.#transformed.note(state.stored, this.#storedValue);
    }
    this.#state = state;
  }

  finishWrites(): Promise<void> {
    return this.#writes.finish();
  }

  async finishAll(): Promise<void> {
    while (!this.#creates.isEmpty || !this.#writes.isEmpty) {
      await this.#creates.finish().finally(() => this.#writes.finish());
    }
  }

  /** The last write shows at once, so that a parallel `set({ ...value, id })` builds on it. */
  get #contents(): Contents {
    const latest = [...this.#openWrites].findLast(({ contents }) => contents);
    return latest?.contents ?? { exists: this.#state.exists, value: this.#storedValue };
  }

  #set(value: unknown): Promise<void> {
    // Until an asynchronous schema has answered, the value shows as it was given.
    const write: OpenWrite = { contents: { exists: true, value } };
    const takeVerdict = ({ verdict, loads }: Judged) => {
      write.contents = loads && { exists: true, value: loads.value };
      return { verdict: this.#peer.sendable(verdict) };
    };
    const judged = this.#schema
      ? run(judgeGiven(this.#schema, value, this.#transformed))
      : { verdict: { stored: toJson(value) } };
    const params = types.isPromise(judged) ? judged.then(takeVerdict) : takeVerdict(judged);
    return this.#write("set", write, params);
  }

  /**
   * Writes are sent in the order of their calls, so the last one is the one that stays. None waits
   * for an earlier one's reply: if the run is stopped, the runner can save only what it was sent.
   */
  #write(method: string, write: OpenWrite, params: object | Promise<object>): Promise<void> {
    const caller = { read: [...this.#read], within: this.#innermostCreate() };
    this.#openWrites.add(write);
    // A runner of release 1.1 does not keep requests in order.
    const turn = this.#peer.revision >= 1 ? this.#lastSent : this.#lastWrite;
    const sendable = turn.then(() => params);
    const reply = sendable.then((own) => this.#call<RecordState>(method, { ...own, ...caller }));
    this.#lastSent = sendable;
    const written = Promise.allSettled([reply, this.#lastWrite]).then(async () => {
      try {
        await this.adopt(await reply);
      } catch (error) {
        // It may be stored even so, as when a stop waited for it. A `finally` must see that.
        await this.#call<RecordState>("refresh", {}).then(this.adopt.bind(this), () => {});
        throw error;
      } finally {
        this.#openWrites.delete(write);
      }
    });
    this.#lastWrite = written.catch(() => {});
    return this.#writes.add(written);
  }

  async #creating<T>(work: () => T | Promise<T>): Promise<T> {
    const [create, within] = [++createsBegun, this.#innermostCreate()];
    await this.#lastWrite; // An earlier `clear` would remove the marker of this create.
    await this.#call("beginCreate", { create, within });
    this.#openCreates.add(create);
    let failed = true;
    try {
      const enclosing = [...(enclosingCreates.getStore() ?? []), create];
      const created = await enclosingCreates.run(enclosing, work);
      failed = false;
      return created;
    } finally {
      this.#openCreates.delete(create);
      await this.#lastWrite; // A `set` that was not awaited still belongs inside.
      await this.#call("endCreate", { create, failed });
    }
  }

  /** The runner needs it to tell which of several overlapping creates a write has recorded. */
  #innermostCreate(): number | undefined {
    return enclosingCreates.getStore()?.findLast((create) => this.#openCreates.has(create));
  }

  #call<Value>(method: string, params: object): Promise<Value> {
    return this.#peer.call(method, { context: this.#context, ...params });
  }
}

export function readInterrupted(sent: SentInterrupted): InterruptedCreate {
  return { ...sent, startedAt: new Date(sent.startedAt) };
}
