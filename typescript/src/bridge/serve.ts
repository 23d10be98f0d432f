/** The methods that the runner calls, in its Node child and in a test's process alike. */

import { type AnyPlug, HOOKS } from "../plug.js";
import { judgeInputs } from "../values/inputs.js";
import type { Json } from "../values/json.js";
import { judgeStored } from "../values/state.js";
import { run } from "../values/steps.js";
import type { Thrown } from "./errors.js";
import { ActivePlug, type HookRequest } from "./hooks.js";
import { type ListRequest, listIds } from "./listing.js";
import type { Peer } from "./peer.js";

/** What differs between the Node child and a test's process. `key` names a plug to the runner. */
export interface Host {
  find(key: string): AnyPlug | Promise<AnyPlug>;
  aroundHook<T>(request: HookRequest, plug: ActivePlug, callHook: () => Promise<T>): Promise<T>;
  aroundList<T>(key: string, list: () => Promise<T>): Promise<T>;
}

export function servePlugs(peer: Peer, host: Host): void {
  // By context and not by plug, as one plug may be in many runs at once.
  const active = new Map<number, Promise<ActivePlug>>();

  peer.answer("describe", async ({ plug: key }: { plug: string }) => {
    const plug = await host.find(key);
    const hooks = HOOKS.filter((hook) => plug[hook]);
    return { name: plug.name, inputs: !!plug.inputs, persisted: !!plug.persisted, hooks };
  });
  peer.answer("judgeInputs", async ({ plug, given }: { plug: string; given: Json }) => {
    const { inputs, secretInputs } = await host.find(plug);
    return run(judgeInputs(inputs, given, secretInputs));
  });
  peer.answer("judgeStored", async ({ plug, stored }: { plug: string; stored: Json }) =>
    peer.sendable(await run(judgeStored((await host.find(plug)).persisted, stored))),
  );
  peer.answer("list", async ({ plug: key, inputs }: ListRequest) => {
    const plug = await host.find(key);
    return host.aroundList(key, () => listIds(plug, inputs));
  });
  peer.answer("hook", async (request: HookRequest) => {
    const { plug: key, context } = request;
    const activate = async () => new ActivePlug(await host.find(key), context, peer);
    const activated = active.get(context) ?? activate();
    active.set(context, activated);
    const plug = await activated;
    return host.aroundHook(request, plug, () => plug.run(request));
  });
  peer.answer("stop", async ({ context, reason }: { context: number; reason: Thrown }) =>
    (await active.get(context))?.stop(reason),
  );
  peer.answer("release", ({ context }: { context: number }) => active.delete(context));
}
