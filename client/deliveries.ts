// Delivering a finished turn and watching its pull request. Workers do both, so a client asks and then polls.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Asker } from '../protocol/callers.ts';
import type { DeliverOptions, DeliveryStatus, WatchOptions, WatchSummary } from '../protocol/delivery.ts';
import { UsageError } from '../protocol/errors.ts';

export interface Deliveries {
  request(turnId: string, options: DeliverOptions, asker?: Asker): Promise<DeliveryStatus>;
  status(turnId: string): Promise<DeliveryStatus>;
  watch(turnId: string, options: WatchOptions, asker?: Asker): Promise<WatchSummary>;
  watchOf(turnId: string): Promise<WatchSummary>;
  unwatch(turnId: string): Promise<WatchSummary>;
}

const SLOWEST_POLL_MS = 1000;

/** Yields what `read` sees, at once and then ever more rarely, up to the first value that `isOver`. */
export async function* pollUntil<Value>(
  read: () => Promise<Value>,
  isOver: (value: Value) => boolean,
  signal?: AbortSignal,
) {
  for (let wait = 50; ; wait = Math.min(wait * 1.3, SLOWEST_POLL_MS)) {
    const value = await read().catch((error: unknown) => {
      // Any other failure is an outage, under which the work goes on.
      if (error instanceof UsageError) throw error;
    });
    if (value !== undefined) yield value;
    if (value !== undefined && isOver(value)) return;
    await sleep(wait, undefined, { signal });
  }
}

export async function awaitDelivery(deliveries: Deliveries, first: DeliveryStatus, signal?: AbortSignal) {
  let last = first;
  if (first.pending)
    for await (last of pollUntil(
      () => deliveries.status(first.turnId),
      ({ pending }) => !pending,
      signal,
    ));
  return last;
}
