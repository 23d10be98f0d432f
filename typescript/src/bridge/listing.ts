/** Calling a plug's `onList`. The runner checks that the result is a list of strings. */

import type { AnyPlug } from "../plug.js";
import { toJson } from "../values/converting.js";
import { isBranch, type Json } from "../values/json.js";
import { run } from "../values/steps.js";
import { parse } from "../values/validation.js";

export interface ListRequest {
  plug: string;
  inputs: Json;
}

export async function listIds(plug: AnyPlug, inputs: Json): Promise<Json> {
  const listed = await plug.onList?.(plug.inputs && (await run(parse(plug.inputs, inputs))));
  if (typeof listed === "string") return listed;
  if (!isBranch(listed) || !(Symbol.iterator in listed || Symbol.asyncIterator in listed)) {
    throw new TypeError("onList must return an array of ids, or another iterable of them");
  }
  const ids: unknown[] = [];
  for await (const id of listed) ids.push(id);
  return toJson(ids);
}
