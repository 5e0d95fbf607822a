import type { Ledger } from '../ledger.ts';
import type { Reconciler } from '../reconciler.ts';
import type { Turn } from '../turn.ts';
import { closeTurn } from './closing.ts';

/** Aborts a turn for a caller. One that no worker has opened has nothing to stop, and unless `hasWorker` it is closed here. */
export async function interruptTurn(
  ledger: Ledger,
  reconciler: Reconciler,
  { id, lifecycle }: Turn,
  { by, hasWorker = false }: { by?: string; hasWorker?: boolean },
): Promise<void> {
  await reconciler.abort(id, 'interrupted', by);
  if (!lifecycle.settings && !hasWorker) await closeTurn(ledger, id, { type: 'aborted', reason: 'interrupted' });
}
