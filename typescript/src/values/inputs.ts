/** Judging an entry's `with` by the plug's schema. */

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { type Issue, kindOf, pathOf } from "./issues.js";
import { isBranch, isObject, type Json, valueAt, withValueAt } from "./json.js";
import { gives, ignoredKeys, withDefaults } from "./probing.js";
import type { Steps } from "./steps.js";
import { tryValue, validate } from "./validation.js";

export interface InputsVerdict {
  problems: string[];
  /** Each input by name, for telling whether it has changed. Secret ones are left out. */
  comparable?: Record<string, Json>;
  /** The names of the secret inputs. */
  secret?: string[];
  /** Whether the entry picks the names, as far as the schema says. */
  open?: boolean;
}

export function* judgeInputs(
  schema: StandardSchemaV1,
  given: Json,
  secretInputs: readonly string[] = [],
): Steps<InputsVerdict> {
  const result = yield* validate(schema, given);
  if (result.issues) {
    return { problems: Array.from(result.issues, (issue) => explain(issue, given, secretInputs)) };
  }
  const filled = yield* withDefaults(schema, given, result.value);
  // A key that the schema strips is most likely a misspelt one.
  const unknown = yield* ignoredKeys(schema, filled, result.value);
  const problems = unknown.map((path) => `${path.join(".")}: unknown key`);
  for (const name of secretInputs) {
    if (!(yield* takesInput(schema, filled, name))) {
      problems.push(`secretInputs names "${name}", which is not one of the plug's inputs`);
    }
  }
  // A default that differs each time is no change that the user made.
  const inputs = (yield* gives(schema, given, result.value)) ? filled : given;
  const { properties, additionalProperties } = toJsonSchema(schema);
  // An optional input that is left out is null, so that to remove one is to change it.
  const absent = Object.fromEntries(Object.keys(properties ?? {}).map((name) => [name, null]));
  const named = Object.entries({ ...absent, ...(isObject(inputs) ? inputs : { with: inputs }) });
  const marked = named
    .map(([name]) => name)
    .filter((name) => isWriteOnly(valueAt(properties, [name]) ?? additionalProperties));
  const secret = [...secretInputs, ...marked];
  return {
    problems,
    comparable: Object.fromEntries(named.filter(([name]) => !secret.includes(name))),
    secret,
    open: !properties || !!additionalProperties,
  };
}

function explain(issue: Issue, given: Json, secretInputs: readonly string[]): string {
  const path = pathOf(issue);
  const value = valueAt(given, path);
  // Some libraries quote what they were given, and an input may be a credential.
  const credentials = secretInputs.map((name) => valueAt(given, [name])).filter(Boolean);
  const isQuoted = [...credentials, ...(typeof value === "string" && value ? [value] : [])].some(
    (text) => issue.message.includes(String(text)),
  );
  const isSecret = value !== undefined && secretInputs.includes(String(path[0]));
  const needsQuotes = /number|boolean/.test(typeof value) && /expected string/i.test(issue.message);
  const problem = isQuoted || isSecret ? kindOf(issue, given) : issue.message;
  return `${path.join(".") || "with"}: ${problem}${needsQuotes ? ". Put it in quotes" : ""}`;
}

/** Whether the schema takes an input of this name. True if its fields cannot be seen. */
function* takesInput(schema: StandardSchemaV1, inputs: Json, name: string): Steps<boolean> {
  const described = toJsonSchema(schema);
  const fields = fieldNames(Object.keys(described).length ? described : schema);
  if (fields.length === 0 || fields.includes(name)) return true;
  if (valueAt(inputs, [name]) !== undefined) return true;
  // A schema that takes any name says so in JSON Schema, or else passes the name on.
  if (Object.keys(described).length) return !!described.additionalProperties;
  const result = yield* tryValue(schema, withValueAt(inputs, [name], "text"));
  return !result.issues && valueAt(result.value, [name]) !== undefined;
}

/** The fields of the outermost objects in a JSON Schema, or in a schema of zod 3 or valibot. */
function fieldNames(schema: unknown, seen = new Set<unknown>()): string[] {
  if (!isBranch(schema) || seen.has(schema)) return [];
  seen.add(schema);
  const fields = [schema.properties, schema.shape, schema.entries].find(isObject);
  if (fields) return Object.keys(fields);
  return Object.values(schema._def ?? schema).flatMap((inner) => fieldNames(inner, seen));
}

/** Empty if the library cannot describe its schemas. zod 4 and ArkType can. */
function toJsonSchema(schema: StandardSchemaV1): Record<string, unknown> {
  const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  try {
    const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } };
    return jsonSchema?.input(options) ?? {};
  } catch {
    return {}; // The standard lets a library refuse a schema that it cannot convert.
  }
}

/** JSON Schema marks a secret as `writeOnly`, as pydantic does for its secret types. */
function isWriteOnly(field: unknown): boolean {
  return isBranch(field) && (field.writeOnly === true || Object.values(field).some(isWriteOnly));
}
