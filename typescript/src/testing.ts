/**
 * Testing a plug: the real runner over a store in memory. It needs no server and no AWS.
 * The plug runs in the test's own process, so mocks apply to it.
 */

import { RunnerError } from "./bridge/errors.js";
import { servePlugs } from "./bridge/serve.js";
import { Python } from "./harness/python.js";
import { type MemoryStateStore, type StateRecord, Store } from "./harness/store.js";
import type { AnyPlug, Plug, Schema, Taken } from "./plug.js";
import { convert } from "./values/converting.js";

export type { MemoryStateStore, StateRecord };

type Env = Record<string, string>;

export interface HarnessOptions<Inputs = unknown> {
  id?: string;
  store?: MemoryStateStore;
  /** The entry's `with`. */
  inputs?: Inputs;
  movedFrom?: string;
  sessionId?: string;
  /** Runs innermost in a session run. */
  agent?: (env: Env) => unknown;
}

export interface RunResult {
  /** The agent's environment, as the plug left it. */
  readonly env: Env;
  readonly warnings: readonly string[];
}

/** A line of `plugstate audit --json`. */
export interface Finding {
  readonly state: "unrecorded" | "missing" | "undecided";
  /** The entry's id. */
  readonly id: string;
  readonly plug: string;
  /** The id that `onList` gave. A `missing` finding has `sessionId` in its place. */
  readonly resource?: string;
  readonly sessionId?: string;
}

/** A run that fails rejects with an error named `RunFailed`, whose `cause` is what the plug threw. */
export interface PlugHarness {
  readonly store: MemoryStateStore;
  session(options?: { strict?: boolean }): Promise<RunResult>;
  teardown(options?: { strict?: boolean }): Promise<RunResult>;
  /** Compares the plug's `onList` with the store, and changes nothing. */
  audit(): Promise<Finding[]>;
}

/** One session's state, starting with `records`. */
export function memoryStateStore(records: Iterable<StateRecord> = []): MemoryStateStore {
  return new Store(records);
}

/** Runs one plug as if it were the only entry of blaise.yml. Each call is a fresh run. */
export function createPlugHarness<I extends Schema, S extends Schema>(
  plug: Plug<I, S>,
  options: HarnessOptions<Taken<I>> = {},
): PlugHarness {
  const { store = new Store([]) } = options;
  if (!(store instanceof Store)) throw new TypeError("store must come from memoryStateStore().");
  const entry = { ...options, plug, store };
  return {
    store,
    session: (options = {}) => carryOut({ ...entry }, "run", { kind: "session", options }),
    teardown: (options = {}) => carryOut({ ...entry }, "run", { kind: "teardown", options }),
    audit: () => carryOut({ ...entry }, "audit", {}),
  };
}

interface Run extends HarnessOptions {
  plug: AnyPlug;
  store: Store;
  /** The first error that the plug or the agent threw. */
  thrown?: unknown;
}

const runs = new Map<string, Run>();
let runsBegun = 0;
let runner: Python | undefined;

async function carryOut<Result>(run: Run, method: string, params: object): Promise<Result> {
  runner ??= startRunner();
  const key = String(++runsBegun);
  runs.set(key, run);
  try {
    return await runner.call(method, {
      ...params,
      plug: key,
      id: run.id,
      store: run.store.describe(),
      inputs: convert(run.inputs).json,
      movedFrom: run.movedFrom,
      sessionId: run.sessionId ?? "test-session",
      env: process.env,
    });
  } catch (error) {
    throw run.thrown === undefined ? error : Object.assign(error as Error, { cause: run.thrown });
  } finally {
    runs.delete(key);
    await run.store.refresh(runner);
  }
}

function startRunner(): Python {
  const python = new Python();
  const find = (key: string) => runs.get(key) as Run;
  servePlugs(python.peer, {
    find: (key) => find(key).plug,
    aroundHook: (request, _plug, callHook) => keepingError(find(request.plug), callHook),
    aroundList: (key, list) => keepingError(find(key), list),
  });
  python.peer.answer("agent", async ({ plug, env }: { plug: string; env: Env }) => {
    const run = find(plug);
    await run.store.refresh(python);
    await keepingError(run, async () => run.agent?.(env));
  });
  return python;
}

async function keepingError<T>(run: Run, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof RunnerError)) run.thrown ??= error;
    throw error;
  }
}
