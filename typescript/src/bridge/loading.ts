/** From an entry's `use` to its plug. jiti compiles TypeScript, and caches the result on disk. */

import { createRequire } from "node:module";
import { isAbsolute, join } from "node:path";
import { type AnyPlug, definePlug } from "../plug.js";

// An `import` takes twice as long, since Node first scans jiti's CommonJS bundle for its exports.
const { createJiti }: typeof import("jiti") = createRequire(import.meta.url)("jiti");

class ModuleNotFound extends Error {}

/** `specifier` is a file's absolute path, or the name of a package that `folder` can import. */
export async function loadPlug(specifier: string, folder: string): Promise<AnyPlug> {
  const { jiti, note } = compilerFor(specifier, folder);
  const plug = await jiti.import<AnyPlug>(specifier, { default: true }).catch((error) => {
    throw clarify(error, note);
  });
  if (typeof plug !== "object" || typeof plug?.name !== "string") {
    throw new TypeError('it exports no plug. Add `export default definePlug({ name: "..." })`');
  }
  return definePlug(plug);
}

/** A file's imports follow the `paths` of the nearest tsconfig.json. A package's do not. */
function compilerFor(specifier: string, folder: string) {
  const plain = () => createJiti(join(folder, "blaise.yml"));
  if (!isAbsolute(specifier)) return { jiti: plain(), note: "" };
  try {
    const tsconfigPaths = join(specifier, "..");
    return { jiti: createJiti(join(folder, "blaise.yml"), { tsconfigPaths }), note: "" };
  } catch (error) {
    // It may extend a package that only developers install, and most plugs do not need it.
    return { jiti: plain(), note: `. tsconfig.json was not read (${(error as Error).message})` };
  }
}

/** The two common failures, each on one line and under a name that the runner has advice for. */
function clarify(error: unknown, note: string): unknown {
  const { code = "", message = "" } = Object(error);
  if (/MODULE_NOT_FOUND$/.test(code)) {
    const missing = message.replace(/\nRequire stack:\n- (.*)[\s\S]*/, " from $1");
    return new ModuleNotFound(missing + note);
  }
  const parsed = /^ParseError: (.*?)\.?\s+(\/.*)$/s.exec(message);
  return parsed ? new SyntaxError(`${parsed[1]} (${parsed[2]})`) : error;
}
