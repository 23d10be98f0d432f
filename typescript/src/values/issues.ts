/** Reading what a schema says is wrong. The libraries agree only on `path` and `message`. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Json, type Path, valueAt } from "./json.js";

export type Issue = StandardSchemaV1.Issue;

/** Where a library keeps the issues of a union's options. */
interface UnionIssue extends Issue {
  /** valibot */
  issues?: Issue[];
  /** zod 3 */
  unionErrors?: { issues: Issue[] }[];
  /** A list for each option in zod 4, and one issue for each in ArkType. */
  errors?: (Issue[] | Issue)[];
}

export function pathOf(issue: Issue): Path {
  return Array.from(issue.path ?? [])
    .map((segment) => (typeof segment === "object" ? segment.key : segment))
    .map((key) => (typeof key === "number" ? key : String(key)));
}

/** The path of the issue and, for a union, the path of each option's issues. */
export function pathsIn(issue: UnionIssue, outer: Path = []): Path[] {
  const path = [...outer, ...pathOf(issue)];
  const { issues = [], unionErrors = [], errors = [] } = issue;
  const relative = [...issues, ...errors.flatMap((each) => (Array.isArray(each) ? each : []))];
  const absolute = [
    ...unionErrors.flatMap((each) => each.issues),
    ...errors.flatMap((each) => (Array.isArray(each) ? [] : [each])),
  ];
  return [
    path,
    ...relative.flatMap((each) => pathsIn(each, path)),
    ...absolute.flatMap((each) => pathsIn(each)),
  ];
}

/** What is wrong, without the issue's message, which may quote the value. */
export function kindOf(issue: Issue, value: Json): string {
  if (valueAt(value, pathOf(issue)) === undefined) return "missing";
  // zod and ArkType give a code, and valibot a type.
  const { code, type } = issue as { code?: unknown; type?: unknown };
  return String(code ?? (type ? `invalid ${type}` : "invalid"));
}
