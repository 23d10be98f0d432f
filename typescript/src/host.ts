/** The runner's Node child: `node host.js DESCRIPTOR FOLDER`, with the folder of blaise.yml. */

import { Socket } from "node:net";
import { constants } from "node:os";
import { describeError } from "./bridge/errors.js";
import { loadPlug } from "./bridge/loading.js";
import { Peer, PROTOCOL } from "./bridge/peer.js";
import { servePlugs } from "./bridge/serve.js";
import { owners, PlugFile } from "./bridge/strays.js";
import type { AnyPlug } from "./plug.js";

/** How long a stopped hook may take to end before the user is told what the run waits for. */
const NOTICE_DELAY_MS = 1000;
const SIGNALS_FOR_THE_RUNNER =
  "SIGINT SIGTERM SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGVTALRM SIGIO SIGPWR SIGSTKFLT";

// Node is in the runner's process group, so it gets Ctrl-C too. The runner decides when it ends.
for (const signal of SIGNALS_FOR_THE_RUNNER.split(" ")) {
  if (signal in constants.signals) process.on(signal, () => {});
}

const [descriptor, folder = "."] = process.argv.splice(2);
const peer = new Peer(new Socket({ fd: Number(descriptor) }));
const imported = new Map<string, { file: PlugFile; plug: Promise<AnyPlug> }>();

function importOnce(specifier: string) {
  const file = new PlugFile();
  const found = imported.get(specifier) ?? {
    file,
    plug: file.runOrFail(() => loadPlug(specifier, folder)),
  };
  imported.set(specifier, found);
  return found;
}

peer.answer("hello", ({ revision = 0 }: { revision?: number }) => {
  peer.revision = revision;
  return { protocol: PROTOCOL };
});

servePlugs(peer, {
  find: (specifier) => importOnce(specifier).plug,
  aroundList: (specifier, list) => importOnce(specifier).file.runOrFail(list),
  async aroundHook(request, plug, callHook) {
    let notice: NodeJS.Timeout | undefined;
    const announce = () => {
      const hook = `${request.hook} of "${plug.name}"`;
      const text = `waiting for ${hook} to end. A second signal stops at once.`;
      notice = setTimeout(() => say(text), NOTICE_DELAY_MS);
    };
    plug.signal.addEventListener("abort", announce);
    try {
      return await importOnce(request.plug).file.use(plug, () => owners.run(plug, callHook));
    } finally {
      plug.signal.removeEventListener("abort", announce);
      clearTimeout(notice);
    }
  },
});

function say(text: string): void {
  console.error(`plugstate: ${text}`);
}

for (const event of ["uncaughtException", "unhandledRejection"] as const) {
  process.on(event, (error: unknown) => {
    // Without its message, which may hold a stored value.
    const { name, place } = describeError(error);
    say(`nothing caught a plug's ${name}${place ? ` (${place})` : ""}.`);
    owners.getStore()?.strayed(error);
  });
}

// Node makes a pipe non-blocking for all who share it, and COMMAND's writes would then fail.
for (const stream of [process.stdout, process.stderr]) {
  (stream as { _handle?: { setBlocking(blocking: boolean): void } })._handle?.setBlocking(true);
  stream.on("error", () => {}); // A closed pipe must not fail a plug that logs before its `set`.
}

void peer.closed.then(() => process.exit());
