/** The Python runner that a test's process starts at its first run, and keeps for the rest. */

import { spawn } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { delimiter, dirname, join } from "node:path";
import { Peer, PROTOCOL } from "../bridge/peer.js";

const ADVICE =
  "Install the Python package plugstate and put its command on PATH, or set PLUGSTATE_PYTHON " +
  "to a Python that has it.";

export class Python {
  readonly peer: Peer;
  readonly #socket: Socket;
  readonly #ready: Promise<void>;
  #calls = 0;

  constructor() {
    const program = process.env.PLUGSTATE_PYTHON || besideTheCommand() || "python3";
    // Without -P, a folder of the project could be taken for a Python package.
    const child = spawn(program, ["-P", "-m", "plugstate._node.harness"], {
      stdio: ["ignore", "inherit", "inherit", "pipe"],
      detached: true, // Ctrl-C does not reach it. It ends when the socket closes.
    });
    child.on("error", () => {}).unref(); // `#greet` reports a failure to start.
    this.#socket = child.stdio[3] as Socket;
    this.peer = new Peer(this.#socket);
    this.#ready = this.#greet(program);
  }

  /** The test's process can exit whenever no call is open. */
  async call<Value>(method: string, params: object): Promise<Value> {
    if (this.#calls++ === 0) this.#socket.ref();
    try {
      await this.#ready;
      if (method === "audit" && this.peer.revision < 1) {
        throw new Error("Upgrade the Python package plugstate: audit() needs 1.2 or later.");
      }
      return await this.peer.call(method, params);
    } finally {
      if (--this.#calls === 0) this.#socket.unref();
    }
  }

  async #greet(program: string): Promise<void> {
    const greeting = this.peer.call<{ protocol: number; revision?: number }>("hello", {});
    const { protocol, revision = 0 } = await greeting.catch(() => {
      throw new Error(`The harness could not start plugstate's runner with ${program}. ${ADVICE}`);
    });
    this.peer.revision = revision;
    if (protocol !== PROTOCOL) {
      throw new Error(
        `The npm package plugstate speaks protocol ${PROTOCOL}, and the Python package of ` +
          `${program} speaks ${protocol}. Upgrade the ${protocol < PROTOCOL ? "Python" : "npm"} ` +
          "package, so that both are of one release.",
      );
    }
  }
}

/** pipx and `uv tool` put the command on PATH, but not the Python that it belongs to. */
function besideTheCommand(): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "plugstate"))
    .filter((command) => existsSync(command))
    .map((command) => join(dirname(realpathSync(command)), "python3"))
    .find((python) => existsSync(python));
}
