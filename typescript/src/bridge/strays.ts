/**
 * Errors that nothing catches, as in a timer. Node would exit, and end the creates of every other
 * run in this process. Here they fail only the work that started the code which threw.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";

export interface Owner {
  strayed(error: unknown): void;
}

/** Who started the code that is running. */
export const owners = new AsyncLocalStorage<Owner>();

/** Owns what a plug's file started as it was imported, which belongs to no one run. */
export class PlugFile implements Owner {
  readonly #users = new Set<Owner>();
  #unreported: { error: unknown } | undefined;

  /** The error fails the plug's hooks that are running, or else its next one. */
  strayed(error: unknown): void {
    if (this.#users.size === 0) this.#unreported ??= { error };
    for (const user of this.#users) user.strayed(error);
  }

  /** `user` is told of the file's stray errors until `work` ends. */
  async use<T>(user: Owner, work: () => Promise<T>): Promise<T> {
    const unreported = this.#unreported;
    this.#unreported = undefined;
    if (unreported) throw unreported.error;
    this.#users.add(user);
    try {
      return await work();
    } finally {
      this.#users.delete(user);
    }
  }

  /** For work that has no id to store, and so can fail at the first stray error. */
  runOrFail<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.use({ strayed: reject }, async () => {
        const result = await owners.run(this, work);
        await setImmediate(); // By now Node has reported a rejection that `work` left unhandled.
        return result;
      }).then(resolve, reject);
    });
  }
}
