/** From any JavaScript value to JSON. It never throws, because the value may hold a new id. */

import { types } from "node:util";
import { isBranch, type Json, type Path } from "./json.js";

export interface Converted {
  /** As much of the value as JSON can hold. It is `undefined` if that is nothing. */
  json: Json | undefined;
  /** The parts that `json` lacks or holds in another form, such as a Date, NaN or a cycle. */
  changes: { path: Path; original: unknown }[];
  /** Whether the value has an instance of a class in it, whose getters JSON leaves out. */
  hasInstances: boolean;
}

/** Deeper than the service stores, and shallow enough for the runner to save in a file. */
const MAX_DEPTH = 150;
/** After this many objects each is visited only once, or a provider's client could take hours. */
const MANY_OBJECTS = 20_000;
const UNREADABLE = Symbol("a getter threw");

export function convert(value: unknown, { classGetters = false } = {}): Converted {
  const result: Converted = { json: undefined, changes: [], hasInstances: false };
  const [ancestors, seen] = [new Set<unknown>(), new Set<unknown>()];
  let visits = 0;

  function visit(original: unknown, path: Path): Json | undefined {
    const isRepeat = (visits > MANY_OBJECTS ? seen : ancestors).has(original);
    const plain = isRepeat || path.length > MAX_DEPTH ? undefined : standIn(original);
    if (plain !== original) result.changes.push({ path, original });
    if (!isBranch(plain)) return plain as Json | undefined;
    visits++;
    seen.add(original);
    ancestors.add(original);
    const child = (key: string | number) =>
      visit(
        orElse(() => plain[key], UNREADABLE),
        [...path, key],
      );
    const json = orElse(() => {
      if (Array.isArray(plain)) return Array.from(plain.keys(), (index) => child(index) ?? null);
      const prototypes = classesOf(plain);
      result.hasInstances ||= prototypes.length > 0;
      const keys = [...Object.keys(plain), ...(classGetters ? prototypes.flatMap(gettersOf) : [])];
      const entries = keys.map((key) => [key, child(key)]);
      return Object.fromEntries(entries.filter(([, part]) => part !== undefined));
    }, undefined);
    ancestors.delete(original);
    return json;
  }

  result.json = visit(value, []);
  return result;
}

export function toJson(value: unknown): Json {
  return convert(value).json ?? null;
}

/** JSON.stringify would write a Set or a Map as `{}`, and refuse a bigint. */
function standIn(original: unknown): unknown {
  const value = orElse(() => (isBranch(original) ? unwrap(original) : original), original);
  if (types.isSet(value)) return [...value];
  if (types.isMap(value)) {
    return [...value.keys()].every((key) => Object(key) !== key)
      ? Object.fromEntries(value)
      : [...value];
  }
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Number.isFinite(value) ? value || 0 : null;
  return typeof value === "function" || typeof value === "symbol" ? undefined : value;
}

function unwrap(value: Record<string, unknown>): unknown {
  if (typeof value.toJSON === "function") return value.toJSON();
  return types.isBoxedPrimitive(value) ? value.valueOf() : value;
}

/** The prototypes of `value`, without `Object.prototype`. */
function classesOf(value: object): object[] {
  const prototype = Object.getPrototypeOf(value);
  return prototype && Object.getPrototypeOf(prototype) ? [prototype, ...classesOf(prototype)] : [];
}

function gettersOf(prototype: object): string[] {
  const members = Object.entries(Object.getOwnPropertyDescriptors(prototype));
  return members.filter(([, member]) => member.get).map(([name]) => name);
}

function orElse<T, U>(read: () => T, otherwise: U): T | U {
  try {
    return read();
  } catch {
    return otherwise;
  }
}
