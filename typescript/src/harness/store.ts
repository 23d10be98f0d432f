/** A session's state in memory. Python holds it, and this is a copy for the test to read. */

import { readInterrupted, type SentInterrupted } from "../bridge/record.js";
import type { InterruptedCreate } from "../plug.js";
import type { Python } from "./python.js";

export interface StateRecord {
  readonly id: string;
  readonly plug: string;
  readonly value: unknown;
}

/** A record that no entry owns. */
export interface Orphan {
  readonly id: string;
  readonly plug: string;
  readonly reason: "removed" | "replaced" | "undeclared";
}

/** A value that may point at a live resource, and is kept although its record is gone. */
export interface SetAside {
  readonly id: string;
  readonly plug: string;
  readonly why: "dropped" | "inputs_changed";
}

/** Its properties are brought up to date before the agent is called, and when a run ends. */
export interface MemoryStateStore {
  /** By id, the record written last. */
  readonly records: ReadonlyMap<string, StateRecord>;
  readonly orphans: readonly Orphan[];
  readonly interrupted: readonly InterruptedCreate[];
  readonly setAside: readonly SetAside[];
  /** The next run's first `set` or `clear` stores nothing and rejects, as in an outage. */
  failNextWrite(): void;
  /** The next run dies just before its `set`: after the create, with nothing recorded. */
  crashOnNextSet(): void;
}

interface View {
  records: StateRecord[];
  orphans: Orphan[];
  interrupted: SentInterrupted[];
  setAside: SetAside[];
}

let stores = 0;

export class Store implements MemoryStateStore {
  readonly records = new Map<string, StateRecord>();
  orphans: Orphan[] = [];
  interrupted: InterruptedCreate[] = [];
  setAside: SetAside[] = [];
  readonly #number = ++stores;
  readonly #seed: StateRecord[];
  readonly #faults: string[] = [];

  constructor(records: Iterable<StateRecord>) {
    this.#seed = structuredClone([...records]);
    this.#show(structuredClone(this.#seed));
  }

  failNextWrite(): void {
    this.#faults.push("failNextWrite");
  }

  crashOnNextSet(): void {
    this.#faults.push("crashOnNextSet");
  }

  /** Python finds the store by its number, or makes it from the seed at its first use. */
  describe(): object {
    return { number: this.#number, seed: this.#seed, faults: this.#faults.splice(0) };
  }

  async refresh(python: Python): Promise<void> {
    const view = await python.call<View>("view", { store: this.describe() });
    this.#show(view.records);
    this.orphans = view.orphans;
    this.interrupted = view.interrupted.map(readInterrupted);
    this.setAside = view.setAside.map(({ id, plug, why }) => ({ id, plug, why }));
  }

  #show(records: StateRecord[]): void {
    this.records.clear();
    for (const { id, plug, value } of records) this.records.set(id, { id, plug, value });
  }
}
