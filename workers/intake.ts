import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerTuner } from '@temporalio/worker';
import type { Seats } from '../activities/host/seats.ts';

const POLL_MS = 25;

/**
 * Lets a worker poll the intake queue only while its host has a free seat. Waiting turns so stay with Temporal, which
 * hands them out by priority and fairness to whichever host has room first.
 */
export function intakeTuner(seats: Seats): WorkerTuner {
  const polling = new Set<object>();
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    workflowTaskSlotSupplier: unused,
    localActivityTaskSlotSupplier: unused,
    nexusTaskSlotSupplier: unused,
    activityTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot(_, signal) {
        const hasRoom = async () => !polling.size && (await seats.free().catch(() => 0)) > 0 && !polling.size;
        while (!(await hasRoom())) {
          await sleep(POLL_MS);
          signal.throwIfAborted();
        }
        const permit = {};
        polling.add(permit);
        return permit;
      },
      tryReserveSlot: () => null,
      // By then the activity has asked for its seat, which `free` counts.
      markSlotUsed: ({ permit }) => void setTimeout(() => polling.delete(permit), POLL_MS),
      releaseSlot: ({ permit }) => void polling.delete(permit),
    },
  };
}
