/** The resource test's TypeScript plugs. They reach the provider as link.py does. */

import { definePlug } from "plugstate";
import { z } from "zod";

type Env = Record<string, string | undefined>;

class Refused extends Error {}

async function provider(env: Env, ...call: string[]) {
  const url = `http://127.0.0.1:${env.PROVIDER}/provider`;
  const reply = await (await fetch(url, { method: "POST", body: JSON.stringify(call) })).json();
  if (reply.error) throw reply.error === "refused" ? new Refused() : new Error("down");
  return reply.result;
}

const inputs = z.object({ region: z.string() });
const Resource = z.object({ region: z.string(), name: z.string() });

/** Creates one resource, and deletes it wherever the inputs say. */
export const typescript = definePlug({
  name: "acme/typescript",
  inputs,
  persisted: Resource,
  onList: ({ region }) => provider(process.env, "list", "typescript", region),

  async onSession({ inputs: { region }, persisted, agent }, next) {
    if (!persisted.exists) {
      await persisted.creating(async () => {
        try {
          const name = await provider(agent.env, "create", "typescript", region, "main");
          await persisted.set({ region, name });
        } catch (error) {
          if (error instanceof Refused) await persisted.clear();
          throw error;
        }
      });
    }
    agent.env.HANDED_typescript = persisted.value?.name ?? "";
    await next();
  },

  async onTeardown({ inputs: { region }, persisted, agent }, next) {
    await provider(agent.env, "prepare");
    await next();
    if (persisted.value) {
      await provider(agent.env, "delete", region, persisted.value.name);
      await persisted.clear();
    }
  },
});

/** Creates two resources at once, and each create adds its own to the value. */
export const parallel = definePlug({
  name: "acme/parallel",
  inputs,
  persisted: z.record(z.string(), Resource),
  onList: ({ region }) => provider(process.env, "list", "parallel", region),

  async onSession({ inputs: { region }, persisted, agent }, next) {
    const creates = ["first", "second"]
      .filter((key) => !persisted.value?.[key])
      .map((key) =>
        persisted.creating(async () => {
          const name = await provider(agent.env, "create", "parallel", region, "main");
          await persisted.set({ ...persisted.value, [key]: { region, name } });
        }),
      );
    await Promise.allSettled(creates);
    await Promise.all(creates);
    const names = Object.values(persisted.value ?? {}).map((each) => each.name);
    agent.env.HANDED_parallel = names.join(" ");
    await next();
  },

  async onTeardown({ persisted, agent }, next) {
    await next();
    for (const { region, name } of Object.values(persisted.value ?? {})) {
      await provider(agent.env, "delete", region, name);
    }
    await persisted.clear();
  },
});
