/** Judging a plug's state by its schema. The runner decides what follows from a verdict. */

import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Converted, convert, toJson } from "./converting.js";
import { type Issue, kindOf, pathOf } from "./issues.js";
import { type Json, keysOnlyIn, leavesOf, type Path, valueAt } from "./json.js";
import { dataKeys, gives, isCovered, lostParts, withDefaults } from "./probing.js";
import { resultOf, type Steps, unlessItThrows } from "./steps.js";
import { TransformedTexts } from "./transforms.js";
import { tryValue, validate } from "./validation.js";

export interface Verdict {
  /** What to store, or to save in a file if there are problems. */
  stored?: Json;
  /** Why it does not fit. */
  problems?: { path: Path; kind: string }[];
  /** Parts that are stored, and that the schema strips or replaces. */
  ignored?: Path[];
  /** Parts that will not load as they were given. */
  altered?: Path[];
  /** Keys that are data and no field names. The runner hides them in errors. */
  dataKeys?: string[] | undefined;
}

export interface Judged {
  verdict: Verdict;
  /** What `ctx.persisted.value` becomes. Absent if the verdict has problems. */
  loads?: { value: unknown };
}

export function* judgeStored(schema: StandardSchemaV1, stored: Json): Steps<Verdict> {
  const result = yield* validate(schema, stored);
  if (result.issues) return yield* misfit(schema, stored, result.issues);
  // A default such as a random id is written back, or each run would see another.
  const isRepeatable = yield* gives(schema, stored, result.value);
  const kept = isRepeatable ? stored : yield* withDefaults(schema, stored, result.value);
  return {
    stored: kept,
    ignored: yield* lostParts(schema, kept, result.value),
    dataKeys: yield* dataKeys(schema, kept, result),
  };
}

/** For a value from `set` or `onMigrate`. It never throws, so the runner always gets the value. */
export function* judgeGiven(
  schema: StandardSchemaV1,
  value: unknown,
  transformed = new TransformedTexts(),
): Steps<Judged> {
  // Before the first wait, as the plug may then change the value.
  const given = convert(value);
  const { json: whole } = given.hasInstances ? convert(value, { classGetters: true }) : given;
  const refusal = (kind: string) => ({ stored: whole ?? null, problems: [{ path: [], kind }] });
  if (given.json === undefined) return { verdict: refusal("cannot be written as JSON") };
  try {
    const read = yield* unlessItThrows(readBySchema(schema, value, given), undefined);
    const judged = yield* judgeJson(schema, read ?? given, transformed);
    return judged.loads ? judged : { verdict: { ...judged.verdict, stored: whole ?? null } };
  } catch (error) {
    return {
      verdict: refusal(`its code threw ${error instanceof Error ? error.name : "a value"}`),
    };
  }
}

function* judgeJson(
  schema: StandardSchemaV1,
  { json: given = null, changes }: Converted,
  transformed: TransformedTexts,
): Steps<Judged> {
  const json = yield* transformed.undo(schema, given);
  const result = yield* validate(schema, json);
  if (result.issues) return { verdict: yield* misfit(schema, json, result.issues) };
  // Defaults are stored, so that changing one later does not change what a record points at.
  const stored = yield* withDefaults(schema, json, result.value);
  const ignored = yield* lostParts(schema, stored, result.value);
  const altered = [
    ...changes
      .filter(({ path, original }) => !isDeepStrictEqual(valueAt(result.value, path), original))
      .map(({ path }) => path),
    ...transformed.changedAgain(given, result.value).filter((path) => !isCovered(path, ignored)),
    ...roundedIntegers(stored),
  ];
  transformed.note(stored, result.value);
  const verdict = { stored, ignored, altered, dataKeys: yield* dataKeys(schema, stored, result) };
  return { verdict, loads: { value: result.value } };
}

/**
 * A provider's object may hold its id behind a getter, which JSON skips and a schema reads. If the
 * schema finds more in `value` than in its JSON, this gives what it found.
 */
function* readBySchema(schema: StandardSchemaV1, value: unknown, given: Converted) {
  const fromJson = yield* tryValue(schema, given.json ?? null);
  if (!fromJson.issues && !given.hasInstances) return undefined;
  const direct = yield* resultOf(schema["~standard"].validate(value));
  if (direct.issues) return undefined;
  const read = convert(direct.value);
  const findsMore = fromJson.issues || keysOnlyIn(read.json, toJson(fromJson.value)).length > 0;
  return findsMore && (yield* gives(schema, read.json ?? null, direct.value)) ? read : undefined;
}

function* misfit(schema: StandardSchemaV1, stored: Json, issues: readonly Issue[]): Steps<Verdict> {
  const problems = Array.from(issues, (each) => ({
    path: pathOf(each),
    kind: kindOf(each, stored),
  }));
  return { stored, problems, dataKeys: yield* dataKeys(schema, stored, { issues }) };
}

/** A provider's 64-bit id has lost its last digits by the time that it is a number. */
function roundedIntegers(value: Json): Path[] {
  return leavesOf(value)
    .filter(([, leaf]) => Number.isInteger(leaf) && !Number.isSafeInteger(leaf))
    .map(([path]) => path);
}
