// What needs a person: approvals, Fatals that nobody has resumed, and failed batches.

import type { BatchSummary } from '../../protocol/batch.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { useResource } from '../api/resource.ts';
import { BatchRow } from '../batches/list.tsx';
import { turnsLink, withQuery } from '../route.ts';
import { TurnRow } from './rows.tsx';

const SHOWN = 5;
const ASKED = 50;

export const needs = {
  approvals: { waitingOn: 'approval' },
  fatal: { errorCode: 'Fatal', latest: 'true' },
};

/** A sub-agent's approval or Fatal is dealt with in its root turn. */
function useRootTurns(filter: Record<string, string>): TurnSummary[] {
  const { data = [] } = useResource<TurnSummary[]>(withQuery('turns', { ...filter, limit: ASKED }));
  return data.filter(({ parentTurnId }) => !parentTurnId);
}

export function Attention() {
  const approvals = useRootTurns(needs.approvals);
  const fatals = useRootTurns(needs.fatal);
  const { data = [] } = useResource<BatchSummary[]>(`batches?limit=${ASKED}`, { everyMs: 5000 });
  const batches = data.filter(({ status }) => status === 'failed');
  if (approvals.length + fatals.length + batches.length === 0) return null;
  return (
    <section aria-labelledby="attention">
      <h2 id="attention">Needs a person</h2>
      <ul class="card list attention">
        {[...approvals.slice(0, SHOWN), ...fatals.slice(0, SHOWN)].map((turn) => (
          <TurnRow key={turn.turnId} turn={turn} />
        ))}
        {batches.slice(0, SHOWN).map((batch) => (
          <BatchRow key={batch.batchId} batch={batch} />
        ))}
      </ul>
      <p class="links">
        {approvals.length > SHOWN && <a href={turnsLink({ show: 'approvals' })}>More approvals</a>}
        {fatals.length > SHOWN && <a href={turnsLink({ show: 'fatal' })}>More Fatals</a>}
        {batches.length > SHOWN && <a href="#/batches">More failed batches</a>}
      </p>
    </section>
  );
}
