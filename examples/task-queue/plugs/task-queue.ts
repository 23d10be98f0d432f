/** Gives each session a task queue of its own. */

import { definePlug } from "plugstate";
import { z } from "zod";
import { createQueue, deleteQueue, findQueue, listQueues, queuePath } from "./queues";

export default definePlug({
  name: "example/task-queue",
  inputs: z.object({ region: z.string() }),
  // With the region, since the entry may name another one by the time of the teardown.
  persisted: z.object({ region: z.string(), queueId: z.string() }),

  /** The first version stored one string, "REGION/ID". Anything else fails the run. */
  onMigrate(_ctx, stored) {
    const [region, queueId] = z.tuple([z.string(), z.string()]).parse(String(stored).split("/"));
    return { region, queueId };
  },

  /** If a run died between creating and recording, ask the provider what became of it. */
  async onLoad({ inputs: { region }, persisted, session }) {
    if (persisted.exists || !persisted.interrupted) return;
    const queueId = await findQueue(region, session.id);
    await (queueId ? persisted.set({ region, queueId }) : persisted.clear());
  },

  async onSession({ inputs: { region }, persisted, session, agent }, next) {
    const queue =
      persisted.value ??
      (await persisted.creating(async () => {
        const created = { region, queueId: await createQueue(region, session.id) };
        await persisted.set(created);
        return created;
      }));
    agent.env.TASK_QUEUE = queuePath(queue.region, queue.queueId);
    await next();
  },

  async onTeardown({ persisted }, next) {
    try {
      await next();
    } finally {
      if (persisted.value) {
        await deleteQueue(persisted.value.region, persisted.value.queueId);
        await persisted.clear();
      }
    }
  },

  /** For `plugstate audit`. Every queue of a region is this plug's. */
  onList: ({ region }) => listQueues(region),
});
