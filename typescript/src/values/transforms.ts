/**
 * Keeping a transform from being applied twice.
 *
 * A plug that calls `set({ ...persisted.value, runs: 2 })` gives the schema its own output. If the
 * schema adds a prefix to the id, the id would get a second prefix, and point at nothing.
 */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { toJson } from "./converting.js";
import { type Json, leavesOf, type Path, textsOf, valueAt, withValueAt } from "./json.js";
import type { Steps } from "./steps.js";
import { tryValue } from "./validation.js";

/** The texts that one plug's schema has made during one run. */
export class TransformedTexts {
  /** For each, what was stored in its place. */
  readonly #sources = new Map<string, unknown>();

  note(stored: Json, output: unknown): void {
    const storedTexts = new Set(textsOf(stored).map(([, text]) => text));
    for (const [path, text] of textsOf(toJson(output))) {
      if (!storedTexts.has(text)) this.#sources.set(text, valueAt(stored, path));
    }
  }

  /** Replaces each transformed string by its source, if that makes it load as it was given. */
  *undo(schema: StandardSchemaV1, given: Json): Steps<Json> {
    const sourceOf = (leaf: unknown) => typeof leaf === "string" && this.#sources.get(leaf);
    const restore = (leaves: [Path, unknown][]) =>
      leaves.reduce((sum, [path, leaf]) => withValueAt(sum, path, sourceOf(leaf)), given);
    const handedBack = leavesOf(given).filter(([, leaf]) => sourceOf(leaf));
    if (handedBack.length === 0) return given;
    const asGiven = yield* load(schema, given);
    const changed = handedBack.filter(([path, leaf]) => valueAt(asGiven, path) !== leaf);
    const restored = yield* load(schema, restore(changed));
    return restore(changed.filter(([path, leaf]) => valueAt(restored, path) === leaf));
  }

  /** Where `given` has a transformed number, key or string that the schema changed again. */
  changedAgain(given: Json, output: unknown): Path[] {
    const loaded = new Set(textsOf(toJson(output)).map(([, text]) => text));
    return textsOf(given)
      .filter(([, text]) => this.#sources.has(text) && !loaded.has(text))
      .map(([path]) => path);
  }
}

function* load(schema: StandardSchemaV1, value: Json): Steps<Json | undefined> {
  const result = yield* tryValue(schema, value);
  return result.issues ? undefined : toJson(result.value);
}
