/**
 * What a schema does with a value. The standard has only `validate`, so a schema's defaults and
 * the parts that it loses are found by changing the value, and comparing the outputs.
 */

import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { toJson } from "./converting.js";
import { pathOf } from "./issues.js";
import {
  isObject,
  isWithin,
  type Json,
  keysOnlyIn,
  type Leaf,
  leavesOf,
  type Path,
  partsOf,
  textsOf,
  valueAt,
  withValueAt,
} from "./json.js";
import type { Steps } from "./steps.js";
import { type Result, tryValue } from "./validation.js";

/** Fits no type of a leaf or an array, and makes a coercion throw. */
const JUNK = { toString: null, valueOf: null };
const WORD = /[\p{L}\p{N}]+/gu;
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

/** The keys of `value` that have no effect on `output`. One that a transform reads has. */
export function* ignoredKeys(schema: StandardSchemaV1, value: Json, output: unknown) {
  const ignored: Path[] = [];
  for (const path of keysOnlyIn(value, output)) {
    if (yield* gives(schema, withValueAt(value, path, JUNK), output)) ignored.push(path);
  }
  return ignored;
}

/**
 * The parts of `value` that a plug cannot learn from `output`: keys that the schema strips, and
 * leaves that it replaces, filters out or cuts short.
 *
 * A leaf is lost if one of its words is not in the output, and changing that word leaves the
 * output as it is. So a text that is parsed, or is given a prefix, is not lost.
 */
export function* lostParts(schema: StandardSchemaV1, value: Json, output: unknown): Steps<Path[]> {
  const loaded = toJson(output);
  if (isDeepStrictEqual(value, loaded)) return [];
  const lost = yield* ignoredKeys(schema, value, output);
  const [before, after] = [countWords(value), countWords(loaded)];
  const isMissing = (word: string) => (after.get(word) ?? 0) < (before.get(word) ?? 0);
  // If the output differs each time, comparing shows nothing, and a missing word counts as lost.
  const isRepeatable = yield* gives(schema, value, output);
  for (const [path, leaf] of leavesOf(value)) {
    const became = valueAt(loaded, path);
    const isKept =
      became === leaf ||
      (typeof became === "string" && became.includes(`${leaf}`) && !isRepeatable);
    if (isKept || lost.some((outer) => isWithin(path, outer))) continue;
    for (const other of variantsOf(leaf, isMissing)) {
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
    const entries = isObject(part) ? Object.entries(part) : [];
    const keys = entries.map(([key]) => key);
    if (keys.length === 0 || tried.has(keys.join())) continue;
    tried.add(keys.join());
    const renamed = Object.fromEntries(entries.map(([key, child]) => [key + RENAMED, child]));
    const other = yield* tryValue(schema, withValueAt(value, path, renamed));
    const shown = other.issues ? Array.from(other.issues, pathOf) : toJson(other.value);
    const isAlike = other.issues?.length === result.issues?.length;
    if (isAlike && JSON.stringify(shown).includes(RENAMED)) found.push(...keys);
  }
  return found;
}

function countWords(value: Json): Map<string, number> {
  const counts = new Map<string, number>();
  for (const word of textsOf(value).flatMap(([, text]) => text.match(WORD) ?? [])) {
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return counts;
}

/** Leaves of the same type, each of which differs at one end of a missing word. */
function variantsOf(leaf: Leaf, isMissing: (word: string) => boolean): Leaf[] {
  if (leaf === null) return [];
  const text = String(leaf);
  const words = [...text.matchAll(WORD)].filter(([word]) => isMissing(word));
  if (words.length === 0) return [];
  if (typeof leaf === "boolean") return [!leaf];
  if (typeof leaf === "number") return [leaf + 1, leaf - 1];
  const changedAt = (index: number, step: number) =>
    text.slice(0, index) + neighbour(text.charAt(index), step) + text.slice(index + 1);
  return words.flatMap(({ 0: word, index }) => [
    changedAt(index, 1),
    changedAt(index + word.length - 1, -1),
  ]);
}

/** A digit stays a digit and a letter a letter, so that a parser reads the result differently. */
function neighbour(character: string, step: number): string {
  const alphabet = /\d/.test(character) ? "0123456789" : "abcdef";
  const index = alphabet.indexOf(character.toLowerCase()) + step;
  return alphabet.at(index % alphabet.length) as string;
}
