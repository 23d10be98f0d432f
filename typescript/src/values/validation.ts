/**
 * Validating JSON by a Standard Schema.
 *
 * JSON holds a Date or a bigint as text, which `z.date()` refuses. That would fail a `set` after
 * its create. So such a text is revived, which means turned back, where the schema needs that.
 */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { toJson } from "./converting.js";
import { pathOf, pathsIn } from "./issues.js";
import { copyOf, isWithin, type Json, leavesOf, type Path, textsOf, withValueAt } from "./json.js";
import { resultOf, type Steps, unlessItThrows } from "./steps.js";

export type Result = StandardSchemaV1.Result<unknown>;

/** A text that may stand for a Date or a bigint. */
interface Revivable {
  path: Path;
  text: string;
  revived: Date | bigint;
}

interface Attempt {
  revived: Revivable[];
  result: Result;
}

type Try = (revived: Revivable[]) => Steps<Attempt>;

// These keep the search short for a value that does not fit in any way.
const MAX_TRIES = 300;
const MAX_TEXTS_NEAR = 6;
const MAX_FIELDS_TRIED = 20;

export function* validate(schema: StandardSchemaV1, value: Json): Steps<Result> {
  function* attempt(revived: Revivable[]): Steps<Attempt> {
    // On a copy, since a schema's own code may change what it is given.
    let given = copyOf(value);
    for (const each of revived)
      given = withValueAt(given, each.path, structuredClone(each.revived));
    const result = yield* resultOf(schema["~standard"].validate(given));
    return { revived, result };
  }
  const texts = findRevivable(value);
  const accepted = yield* reviveRefused(attempt, texts);
  return (yield* reviveReplaced(attempt, texts, accepted)).result;
}

/** For a value that has been validated before. */
export function* parse(schema: StandardSchemaV1, value: Json): Steps<unknown> {
  const result = yield* validate(schema, value);
  if (result.issues) throw new TypeError("its schema refused a value that it accepted before");
  return result.value;
}

/** Like `validate`, but an error from the schema's own code counts as an issue. */
export function* tryValue(schema: StandardSchemaV1, value: Json): Steps<Result> {
  return yield* unlessItThrows(validate(schema, value), { issues: [{ message: "it threw" }] });
}

function findRevivable(value: Json): Revivable[] {
  return leavesOf(value).flatMap(([path, text]): Revivable[] => {
    if (typeof text !== "string") return [];
    if (/^(0|-?[1-9]\d*)$/.test(text)) return [{ path, text, revived: BigInt(text) }];
    const isDate = text.endsWith("Z") && new Date(text).toJSON() === text;
    return isDate ? [{ path, text, revived: new Date(text) }] : [];
  });
}

/** Revives each text that an issue names. A library may name the next only after that. */
function* reviveRefused(attempt: Try, texts: Revivable[]): Steps<Attempt> {
  let last = yield* attempt([]);
  for (;;) {
    const more = without(namedBy(last.result, texts), last.revived);
    if (more.length === 0) break;
    last = yield* attempt([...last.revived, ...more]);
  }
  last = yield* searchNearIssues(attempt, texts, last);
  // So that the issues are about the text that was given, where reviving it did not help.
  const inVain = namedBy(last.result, last.revived);
  return inVain.length ? yield* attempt(without(last.revived, inVain)) : last;
}

/** One option of a union may want a Date where another wants text, so the issues can mislead. */
function* searchNearIssues(attempt: Try, texts: Revivable[], first: Attempt): Steps<Attempt> {
  let [best, tries] = [first, 0];
  const places = Array.from(first.result.issues ?? [], pathOf);
  for (const place of places) {
    const inside = texts.filter(({ path }) => path.length > place.length && isWithin(path, place));
    const beside = texts.filter(({ path }) => isWithin(path, place.slice(0, -1)));
    for (const flipped of subsetsOf((inside.length ? inside : beside).slice(0, MAX_TEXTS_NEAR))) {
      if (++tries > MAX_TRIES || !best.result.issues) return best;
      const revived = [...without(best.revived, flipped), ...without(flipped, best.revived)];
      const other = yield* unlessItThrows(attempt(revived), best);
      if (countIssues(other) < countIssues(best)) {
        best = other;
        break;
      }
    }
  }
  return best;
}

/** A schema such as `z.date().catch(...)` replaces a text that it refuses, without an issue. */
function* reviveReplaced(attempt: Try, texts: Revivable[], first: Attempt): Steps<Attempt> {
  const replacedIn = ({ result }: Attempt) => {
    if (result.issues || texts.length === 0) return texts;
    const kept = new Set(textsOf(toJson(result.value)).map(([, text]) => text));
    return texts.filter(({ text }) => !kept.has(text));
  };
  let best = first;
  const replaced = first.result.issues ? [] : without(replacedIn(first), first.revived);
  for (const group of groupsOf(replaced)) {
    const other = yield* unlessItThrows(attempt([...best.revived, ...group]), best);
    if (replacedIn(other).length < replacedIn(best).length) best = other;
  }
  return best;
}

/** Texts that may have to be revived together: all, all dates, and those of each field. */
function groupsOf(texts: Revivable[]): Revivable[][] {
  const fieldOf = ({ path }: Revivable) => path.findLast((key) => typeof key === "string");
  const fields = [...new Set(texts.map(fieldOf))].slice(0, MAX_FIELDS_TRIED);
  return [
    texts,
    texts.filter(({ revived }) => revived instanceof Date),
    ...fields.map((field) => texts.filter((text) => fieldOf(text) === field)),
  ].filter((group, index) => group.length > 0 && (index === 0 || group.length < texts.length));
}

function namedBy(result: Result, texts: Revivable[]): Revivable[] {
  const paths = Array.from(result.issues ?? []).flatMap((issue) => pathsIn(issue));
  const named = new Set(paths.map((path) => path.join("\0")));
  return texts.filter(({ path }) => named.has(path.join("\0")));
}

function countIssues({ result }: Attempt): number {
  return result.issues?.length ?? 0;
}

function without<T>(items: T[], unwanted: T[]): T[] {
  return items.filter((item) => !unwanted.includes(item));
}

/** Smallest first, and without the empty one. */
function subsetsOf<T>(items: T[]): T[][] {
  const all = items.reduce<T[][]>((sets, item) => sets.flatMap((s) => [s, [...s, item]]), [[]]);
  return all.sort((one, other) => one.length - other.length).slice(1);
}
