/** Errors on their way between Node and the runner. */

import { basename, dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect, types } from "node:util";

export interface Thrown {
  name: string;
  message: string;
  /** The stack's lines, without the message. */
  frames?: string[];
  /** The innermost file and line in the plug's own code. */
  place?: string | undefined;
  cause?: Thrown | undefined;
  /** Identifies an exception of the runner's, which it raises again if no hook catches this. */
  ref?: number | undefined;
  plug?: string | null;
  id?: string | null;
}

/** A failed run, write or `next()`, or a stop. `name` says which. */
export class RunnerError extends Error {
  /** The entry at fault, if one is. */
  readonly plug: string | undefined;
  readonly id: string | undefined;
  readonly #ref: number | undefined;

  constructor(thrown: Thrown) {
    super(thrown.message);
    this.name = thrown.name;
    this.plug = thrown.plug ?? undefined;
    this.id = thrown.id ?? undefined;
    this.#ref = thrown.ref;
  }

  static refOf(error: unknown): number | undefined {
    return error instanceof RunnerError ? error.#ref : undefined;
  }
}

const LONGEST_CHAIN = 10;
const THIS_PACKAGE = dirname(dirname(fileURLToPath(import.meta.url)));

export function describeError(error: unknown, depth = 1): Thrown {
  if (!(error instanceof Error || types.isNativeError(error))) {
    // Nothing is shortened, since the runner can hide a stored value only if all of it shows.
    const whole = { breakLength: Infinity, maxStringLength: null };
    return { name: "Error", message: typeof error === "string" ? error : inspect(error, whole) };
  }
  const frames = String(error.stack).match(/^ +at .*/gm) ?? [];
  const cause = error instanceof AggregateError ? error.errors[0] : error.cause;
  return {
    name: String(error.name === "Error" ? error.constructor.name : error.name),
    message: String(error.message),
    frames,
    place: findPlace(frames),
    cause: cause && depth < LONGEST_CHAIN ? describeError(cause, depth + 1) : undefined,
    ref: RunnerError.refOf(error),
  };
}

function findPlace(frames: string[]): string | undefined {
  const places = frames
    .map((frame) => /(?:\(|at (?:async )?)(file:\/\/)?(\/.*):(\d+):\d+\)?$/.exec(frame) ?? [])
    .map(([, url, path = "", line]) => ({ file: url ? fileURLToPath(url + path) : path, line }))
    .filter(({ file }) => file && !file.startsWith(`${THIS_PACKAGE}/`))
    .filter(({ file }) => !/\/node_modules\/(jiti|json-rpc-2\.0)\//.test(file));
  // A plug from npm is itself in node_modules. Its hook is then the outermost frame.
  const place = places.find(({ file }) => !file.includes("/node_modules/")) ?? places.at(-1);
  return place && `${basename(place.file)}:${place.line}`;
}
