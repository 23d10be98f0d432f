/**
 * What a schema does with a value. The standard has only `validate`, so a schema's defaults and
 * the parts that it loses are found by changing the value, and comparing the outputs.
 */

import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { convert, toJson } from "./converting.js";
import { pathOf } from "./issues.js";
import {
  isObject,
  type Json,
  keysOnlyIn,
  type Path,
  partsOf,
  textsOf,
  valueAt,
  withValueAt,
} from "./json.js";
import type { Steps } from "./steps.js";
import { type Result, tryValue } from "./validation.js";

/** Fits no type of a leaf or an array, and makes a coercion throw. */
const JUNK = Object.freeze(Object.create(null));
const WORD = /[\p{L}\p{N}]+/gu;
/** A key of any other form may be an id. */
const FIELD = /^[A-Za-z_]+\d?$/;
const RENAMED = "_renamed";

export function* gives(schema: StandardSchemaV1, value: Json, output: unknown): Steps<boolean> {
  const result = yield* tryValue(schema, value);
  // As JSON too, since the private fields of two instances always compare as equal.
  return (
    !result.issues &&
    isDeepStrictEqual(result.value, output) &&
    isDeepStrictEqual(toJson(result.value), toJson(output))
  );
}

/** `value` with the defaults that `output` shows, if it then gives that same output. */
export function* withDefaults(schema: StandardSchemaV1, value: Json, output: unknown): Steps<Json> {
  const loaded = toJson(output);
  let filled = value;
  for (const path of keysOnlyIn(loaded, value)) {
    // A key that a transform added is no input, so junk there is accepted.
    if ((yield* tryValue(schema, withValueAt(value, path, JUNK))).issues) {
      filled = withValueAt(filled, path, valueAt(loaded, path));
    }
  }
  return filled !== value && (yield* gives(schema, filled, output)) ? filled : value;
}

/** The keys of `value` that have no effect on `output`, not even through a transform. */
export function* ignoredKeys(schema: StandardSchemaV1, value: Json, output: unknown) {
  const ignored: Path[] = [];
  for (const path of keysOnlyIn(value, output)) {
    if (isCovered(path, ignored)) continue;
    if (yield* gives(schema, withValueAt(value, path, JUNK), output)) ignored.push(path);
  }
  return ignored;
}

/**
 * The parts of `value` that a plug cannot learn from `output`: keys that the schema strips, and
 * values that it replaces, filters out or cuts short.
 *
 * A part is lost if one of its words is not in the output, and changing that word leaves the
 * output as it is. So a text that is parsed, or is given a prefix, is not lost.
 */
export function* lostParts(schema: StandardSchemaV1, value: Json, output: unknown): Steps<Path[]> {
  if (isDeepStrictEqual(value, toJson(output))) return [];
  const loaded = convert(output, { classGetters: true }).json ?? null;
  const lost = yield* ignoredKeys(schema, value, output);
  const [before, after] = [countWords(value), countWords(loaded)];
  const isMissing = (word: string) => (after.get(word) ?? 0) < (before.get(word) ?? 0);
  // If the output differs each time, comparing shows nothing, and a missing word counts as lost.
  const isRepeatable = yield* gives(schema, value, output);
  for (const [path, part] of partsOf(value)) {
    const became = valueAt(loaded, path);
    const isKept = became === part || (isText(became) && isText(part) && became.includes(part));
    const overlapsLost = isCovered(path, lost) || lost.some((inner) => isCovered(inner, [path]));
    if (isKept || overlapsLost) continue;
    for (const other of variantsOf(part, isMissing)) {
      if (!isRepeatable || (yield* gives(schema, withValueAt(value, path, other), output))) {
        lost.push(path);
        break;
      }
    }
  }
  return lost;
}

/** The keys of each object whose keys the schema leaves free, as `z.record` does. */
export function* dataKeys(schema: StandardSchemaV1, value: Json, result: Result): Steps<string[]> {
  const found: string[] = [];
  const tried = new Set<string>();
  for (const [path, part] of partsOf(value)) {
    if (!isObject(part)) continue;
    const keys = Object.keys(part);
    if (keys.length === 0 || tried.has(keys.join())) continue;
    tried.add(keys.join());
    const other = yield* tryValue(schema, withValueAt(value, path, withKeysRenamed(part, keys)));
    const shown = other.issues ? Array.from(other.issues, pathOf) : toJson(other.value);
    const isAlike = other.issues?.length === result.issues?.length;
    if (isAlike && JSON.stringify(shown).includes(RENAMED)) found.push(...keys);
  }
  return found;
}

/** Whether `path` is in one of `found`, or at the same place in another item of its array. */
export function isCovered(path: Path, found: Path[]): boolean {
  const isAlike = (key: string | number, index: number) =>
    typeof key === "number" ? typeof path[index] === "number" : key === path[index];
  return found.some((outer) => outer.every(isAlike));
}

function countWords(value: Json): Map<string, number> {
  const counts = new Map<string, number>();
  for (const word of textsOf(value).flatMap(([, text]) => text.toLowerCase().match(WORD) ?? [])) {
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return counts;
}

function isText(value: unknown): value is string {
  return typeof value === "string";
}

/** Values like `part`, each of which differs from it in a missing word. */
function variantsOf(part: Json, isMissing: (word: string) => boolean): Json[] {
  const missingIn = (text: string) =>
    [...text.matchAll(WORD)].filter(([word]) => isMissing(word.toLowerCase()));
  if (isObject(part)) {
    const lostIds = Object.keys(part).filter((key) => !FIELD.test(key) && missingIn(key).length);
    return lostIds.length ? [withKeysRenamed(part, lostIds)] : [];
  }
  if (part === null || Array.isArray(part) || missingIn(String(part)).length === 0) return [];
  if (typeof part === "boolean") return [!part];
  if (typeof part === "number") return [part + 1, part - 1];
  const changedAt = (index: number, step: number) =>
    part.slice(0, index) + neighbour(part.charAt(index), step) + part.slice(index + 1);
  return missingIn(part).flatMap(({ 0: word, index }) => [
    changedAt(index, 1),
    changedAt(index + word.length - 1, -1),
  ]);
}

function withKeysRenamed(object: Record<string, Json>, keys: string[]): Json {
  const rename = (key: string) => (keys.includes(key) ? key + RENAMED : key);
  return Object.fromEntries(Object.entries(object).map(([key, child]) => [rename(key), child]));
}

/** A digit stays a digit and a letter a letter, so that a parser reads the result differently. */
function neighbour(character: string, step: number): string {
  const alphabet = /\d/.test(character) ? "0123456789" : "abcdef";
  const index = alphabet.indexOf(character.toLowerCase()) + step;
  return alphabet.at(index % alphabet.length) as string;
}
