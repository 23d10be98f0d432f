/** JSON values, and places within them. */

type Leaf = null | boolean | number | string;
export type Json = Leaf | Json[] | { [key: string]: Json };
export type Path = (string | number)[];

type Branch = Record<string | number, unknown>;

export function isBranch(value: unknown): value is Branch {
  return typeof value === "object" && value !== null;
}

export function isObject(value: unknown): value is Record<string, Json> {
  return isBranch(value) && !Array.isArray(value);
}

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((parent, key) => (isBranch(parent) ? parent[key] : undefined), value);
}

/** A copy of `value` that has `part` at `path`. */
export function withValueAt<T>(value: T, [key, ...rest]: Path, part: unknown): T {
  if (key === undefined) return part as T;
  const child = withValueAt(valueAt(value, [key]), rest, part);
  return (Array.isArray(value) ? value.with(Number(key), child) : { ...value, [key]: child }) as T;
}

/** A frozen object is not copied, since nothing can change it. */
export function copyOf(value: Json): Json {
  if (!isBranch(value) || Object.isFrozen(value)) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, copyOf(child)]));
}

export function isWithin(path: Path, outer: Path): boolean {
  return outer.every((key, index) => key === path[index]);
}

/** `value` itself and everything inside it, outermost first. */
export function partsOf(value: Json, path: Path = []): [Path, Json][] {
  const children = Array.isArray(value)
    ? [...value.entries()]
    : Object.entries(isObject(value) ? value : {});
  return [[path, value], ...children.flatMap(([key, child]) => partsOf(child, [...path, key]))];
}

export function leavesOf(value: Json): [Path, Leaf][] {
  return partsOf(value).filter((part): part is [Path, Leaf] => !isBranch(part[1]));
}

/** Each leaf and each object's key as text, with its path. */
export function textsOf(value: Json): [Path, string][] {
  return partsOf(value).flatMap(([path, part]) =>
    [path.at(-1), isBranch(part) ? undefined : `${part}`]
      .filter((text) => typeof text === "string")
      .map((text): [Path, string] => [path, text]),
  );
}

/** The keys that an object in `one` has, and the object at the same place in `other` lacks. */
export function keysOnlyIn(one: unknown, other: unknown, path: Path = []): Path[] {
  if (!isBranch(one) || !isBranch(other) || Array.isArray(one) !== Array.isArray(other)) return [];
  if (Array.isArray(one)) {
    return one.flatMap((item, index) => keysOnlyIn(item, other[index], [...path, index]));
  }
  return Object.keys(one).flatMap((key) =>
    Object.hasOwn(other, key) ? keysOnlyIn(one[key], other[key], [...path, key]) : [[...path, key]],
  );
}
