// Where a thread's work goes, and what is said of it there.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Forge, Forges, Report } from '../../forge/index.ts';
import {
  lastAnswerOf,
  pauseForgeWrites,
  readLastingEvents,
  reserveForgeWrite,
  type Ledger,
  type Reconciler,
  type Turn,
} from '../../ledger/index.ts';
import { failure, TurnFailure } from '../../protocol/errors.ts';
import type { Host } from '../../protocol/hosts.ts';
import { checkWorkspace, type Branches } from '../../workspace/index.ts';
import type { ActivityMonitor } from '../monitor.ts';

export interface DeliveryParts {
  ledger: Ledger;
  reconciler: Reconciler;
  monitor: ActivityMonitor;
  host: Host;
  forges: Forges;
  branches: Branches;
  /** `Name <email>`. */
  author: string;
  leaseMs: number;
}

/** The URL for git, and the forge if the worker has one for it. A folder's origin is held to `allow_repos` too. */
export async function destinationOf({ host, forges }: Pick<DeliveryParts, 'host' | 'forges'>, url: string) {
  await checkWorkspace(host, { git: { url } });
  const forge = forges.of(url);
  return { url: forge?.cloneUrl ?? url, forge };
}

export const noForge = (url: string) =>
  failure(
    'InvalidRequest',
    `pr: no forge serves ${url}. Add it to [forges] in the worker's configuration, or use --push.`,
  );

/** Waits until the limit that all workers share allows one more write. */
export async function awaitWriteSlot(ledger: Ledger, forge: Forge, signal: AbortSignal): Promise<void> {
  await sleep(await reserveForgeWrite(ledger, forge.url, forge.writesPerMinute), undefined, { signal });
}

/** A forge that asks one worker for a pause gets it from all. */
export async function sharingRateLimit<Result>(ledger: Ledger, forge: Forge | undefined, work: () => Promise<Result>) {
  return work().catch(async (error: unknown) => {
    const retryAt = error instanceof TurnFailure ? error.error.retryAt : undefined;
    if (forge && retryAt) await pauseForgeWrites(ledger, forge.url, Date.parse(retryAt));
    throw error;
  });
}

export async function reportOf(ledger: Ledger, turn: Turn, isExact: boolean): Promise<Report> {
  const { settings, status, error } = turn.lifecycle;
  const command = settings?.check ?? turn.placement.current?.environmentCheck;
  const events = command ? await readLastingEvents(ledger, turn.id) : [];
  const last = events
    .filter((event) => event.type === 'ToolCallEnd')
    .findLast(({ callId }) => callId.startsWith('pawl-check-'));
  // A turn that failed only in its delivery has done its work.
  const isWhole = !error || error.code === 'ForgeUnavailable' || error.code === 'DeliveryRefused';
  return {
    turnId: turn.id,
    task: turn.title,
    answer: await lastAnswerOf(ledger, turn.id),
    model: settings?.model,
    usage: turn.sampling.usage,
    check: command && last ? { command, passed: last.success, isExact } : undefined,
    failure: status === 'aborted' ? status : isWhole ? undefined : error.code,
  };
}
