import type { Placement } from '../protocol/hosts.ts';
import type { Ledger, Readable, TurnTransaction } from './ledger.ts';
import { findLastTurn } from './queries.ts';
import { assertLive, turnFromRow, type Turn } from './turn.ts';

/** Where the thread's files were last. */
export async function lastPlacement(from: Readable, turn: Turn): Promise<Placement | undefined> {
  const isPlaced = ({ placement }: Turn) => placement.current;
  const last = isPlaced(turn) || turn.ordinal === 1 ? turn : await findLastTurn(from, turn.threadId, isPlaced);
  return last?.placement.current ?? undefined;
}

export function inheritRevision(tx: TurnTransaction, earlier: Turn[]): void {
  const placement = tx.edit('placement');
  placement.revision = placement.startRevision = Math.max(0, ...earlier.map((turn) => turn.placement.revision));
}

/** Gives the turn to a host. A sub-agent shares its parent's slot. */
export function assignHost(tx: TurnTransaction, current: Placement): void {
  Object.assign(tx.edit('placement'), { current, startingOn: null, host: current.hostId, hasSlot: !tx.turn.parent });
}

/** From now on the turn has processes on this host, so it cannot close without them. */
export function beginStartingServers(ledger: Ledger, seen: Turn, host: Turn['placement']['startingOn']): Promise<void> {
  return ledger.update(seen.id, (tx) => {
    assertLive(tx.turn);
    // Otherwise another host has taken the turn meanwhile, and this one will be refused.
    if (tx.turn.placement.current?.copy === seen.placement.current?.copy) tx.edit('placement').startingOn = host;
  });
}

export async function turnsStartingOn({ db }: Readable, hostQueue: string): Promise<Turn[]> {
  const running = db.selectFrom('turns').selectAll().where('status', '=', 'running');
  const rows = await running.where('state', 'like', '%"startingOn":{%').execute();
  return rows.map((row) => turnFromRow(row)).filter(({ placement }) => placement.startingOn?.hostQueue === hostQueue);
}

/** The ids of a host's turns that have been waiting this long for an approval or the provider. */
export async function turnsWithoutSlot(ledger: Ledger, hostId: string, forMs: number): Promise<string[]> {
  const running = ledger.db.selectFrom('turns').select('id').where('status', '=', 'running').where('host', '=', hostId);
  const rows = await running
    .where('seated', '=', 0)
    .where('since', '<', (await ledger.now()) - forMs)
    .execute();
  return rows.map(({ id }) => id);
}

export function releaseSlot(tx: TurnTransaction): void {
  tx.edit('placement').hasSlot = false;
}

export function markLostWork(tx: TurnTransaction): void {
  tx.edit('placement').hasLostWork = true;
}

/** Records which `--setup` command, if any, has succeeded on these files. */
export function markSetUp(tx: TurnTransaction, setUpWith: string | undefined): void {
  const placement = tx.edit('placement');
  placement.current &&= { ...placement.current, setUpWith };
}

export function markEnvironmentSetUp(tx: TurnTransaction): void {
  const placement = tx.edit('placement');
  const setup = placement.current?.environmentSetup;
  if (setup?.type === 'due')
    placement.current &&= { ...placement.current, environmentSetup: { ...setup, type: 'ran' } };
}

/** The files may have changed. A sub-agent works on those of its root turn, whose new revision this returns. */
export async function touchFiles(tx: TurnTransaction): Promise<number> {
  const root = await tx.root();
  if (root !== tx) tx.edit('placement').revision++;
  return ++root.edit('placement').revision;
}

export function beginWaitForHost(ledger: Ledger, turnId: string): Promise<Turn> {
  return ledger.update(turnId, (tx) => {
    assertLive(tx.turn);
    tx.waitOn('host');
    return tx.turn;
  });
}
