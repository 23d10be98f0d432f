/**
 * Code that is synchronous for a synchronous schema, and asynchronous for an asynchronous one.
 *
 * `ctx.persisted.value` must change before `set` returns, which an `async` function cannot do. So
 * the functions that call a schema are generators: read `yield*` as `await`.
 */

import { types } from "node:util";

export type Steps<T> = Generator<Promise<unknown>, T, unknown>;

export function* resultOf<T>(value: T | Promise<T>): Steps<T> {
  return (types.isPromise(value) ? yield value : value) as T;
}

export function* unlessItThrows<T>(steps: Steps<T>, otherwise: T): Steps<T> {
  try {
    return yield* steps;
  } catch {
    return otherwise;
  }
}

/** Returns a promise only if a step had to wait for one. */
export function run<T>(steps: Steps<T>, step = steps.next()): T | Promise<T> {
  if (step.done) return step.value;
  return step.value.then(
    (value) => run(steps, steps.next(value)),
    (error) => run(steps, steps.throw(error)),
  );
}
