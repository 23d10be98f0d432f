/** One plug during one run: its context, and the calls of its hooks. */

import { promises as timers } from "node:timers";
import type { AnyPlug, Context, HookName } from "../plug.js";
import type { Json } from "../values/json.js";
import { judgeGiven, type Verdict } from "../values/state.js";
import { run } from "../values/steps.js";
import { parse } from "../values/validation.js";
import { RunnerError, type Thrown } from "./errors.js";
import type { Peer } from "./peer.js";
import { Watched } from "./pending.js";
import { RecordCopy, type RecordState } from "./record.js";

type Env = Record<string, string>;

export interface HookRequest {
  plug: string;
  context: number;
  hook: Exclude<HookName, "onList">;
  sessionId: string;
  inputs: Json;
  env: Env;
  state: RecordState;
  /** For `onMigrate`. */
  stored: Json;
}

interface HookResult {
  env: Env;
  migrated: Verdict | undefined;
}

// Read at import, because a test may replace the timers with fake ones later.
const { setImmediate } = timers;

/** After an error that nothing caught, a hook may never end. It has this long to store an id. */
const GRACE_MS = 10_000;

class NotAwaited extends Error {
  constructor() {
    super("write `await next()`, as the hook must not end before the plugs after it have");
  }
}

export class ActivePlug {
  readonly #record: RecordCopy;
  readonly #plug: AnyPlug;
  readonly #peer: Peer;
  readonly #context: number;
  readonly #stop = new AbortController();
  readonly #agent: { env: Env } = { env: {} };
  #ctx: Context<unknown, unknown> | undefined;
  #nexts: Watched<void>[] = [];
  #stray: { error: unknown } | undefined;
  #giveUp: (error: unknown) => void = () => {};

  constructor(plug: AnyPlug, context: number, peer: Peer) {
    this.#plug = plug;
    this.#peer = peer;
    this.#context = context;
    this.#record = new RecordCopy(plug.persisted, peer, context);
    // The runner has one environment, so a plug must change this one and not replace it.
    Object.freeze(this.#agent);
  }

  get name(): string {
    return this.#plug.name;
  }

  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  stop(reason: Thrown): void {
    this.#stop.abort(new RunnerError(reason));
  }

  /** The plug threw where nothing catches it, as in a timer. That fails its hook. */
  strayed(error: unknown): void {
    this.#stray ??= { error };
    setTimeout(() => this.#giveUp(error), GRACE_MS);
  }

  async run(request: HookRequest): Promise<HookResult> {
    const givenUp = new Promise<never>((_, reject) => {
      this.#giveUp = reject;
    });
    try {
      const result = await Promise.race([this.#run(request), givenUp]);
      await setImmediate(); // By now Node has reported a rejection that the hook left unhandled.
      this.#checkStray();
      return result;
    } finally {
      await Promise.all(this.#nexts.map((call) => call.outcome));
    }
  }

  #checkStray(): void {
    if (this.#stray) throw this.#stray.error;
  }

  async #run(request: HookRequest): Promise<HookResult> {
    this.#ctx ??= {
      inputs: this.#plug.inputs && (await run(parse(this.#plug.inputs, request.inputs))),
      persisted: this.#record.persisted,
      session: { id: request.sessionId },
      agent: this.#agent,
      signal: this.signal,
    };
    this.#adoptEnv(request.env);
    await this.#record.adopt(request.state);
    let migrated: Verdict | undefined;
    try {
      migrated = await this.#callHook(this.#ctx, request);
    } catch (error) {
      await this.#record.finishAll().catch(() => {}); // The hook's own error is the one to report.
      throw error;
    }
    await this.#record.finishAll();
    return { env: this.#sendableEnv(), migrated };
  }

  async #callHook(ctx: Context<unknown, unknown>, { hook, stored }: HookRequest) {
    const plug = this.#plug;
    if (hook === "onMigrate") {
      const value = await plug.onMigrate?.(ctx, stored);
      if (value === undefined) return undefined;
      return this.#peer.sendable((await run(judgeGiven(plug.persisted, value))).verdict);
    }
    await (hook === "onLoad" ? plug.onLoad?.(ctx) : this.#wrap(ctx, hook));
    return undefined;
  }

  async #wrap(ctx: Context<unknown, unknown>, hook: "onSession" | "onTeardown"): Promise<void> {
    const calls: Watched<void>[] = [];
    this.#nexts = calls;
    let returned = false;
    const runTheRest = async () => {
      await calls.at(-1)?.outcome; // The runner refuses a second call once the first has ended.
      await this.#record.finishWrites();
      this.#checkStray();
      if (returned) throw new NotAwaited();
      const params = { context: this.#context, env: this.#sendableEnv() };
      this.#adoptEnv(await this.#peer.call("next", params));
    };
    const next = () => {
      const call = Watched.of(runTheRest());
      calls.push(call);
      return call;
    };
    try {
      await this.#plug[hook]?.(ctx, next);
      if (calls.some((call) => !call.awaited || !call.ended)) throw new NotAwaited();
    } finally {
      returned = true;
    }
  }

  #adoptEnv(env: Env): void {
    for (const name of Object.keys(this.#agent.env)) delete this.#agent.env[name];
    Object.assign(this.#agent.env, env);
  }

  /** A value that JSON cannot carry is sent as null, so that the runner names its variable. */
  #sendableEnv(): Env {
    const sendable = (value: unknown) => (/string|number/.test(typeof value) ? value : null);
    const entries = Object.entries(this.#agent.env).map(([name, value]) => [name, sendable(value)]);
    return Object.fromEntries(entries);
  }
}
