// What a turn leaves behind: no process, no later write, and a thread that can go on.
import path from 'node:path';
import { byTurn, errorOf, groupBy, ofType, type Event, type Evidence, type Turn } from './evidence.ts';

export function* leftovers(evidence: Evidence) {
  const { run, turns, events } = evidence;
  for (const { id, survivors } of [...turns, { id: 'the run', survivors: run.survivors }]) {
    for (const { pid, command } of survivors) yield `process ${pid} outlived ${id}: ${command}`;
  }

  const eventsOf = byTurn(events);
  for (const [thread, own] of groupBy(turns, (turn) => turn.thread)) {
    const last = own.find((turn) => turn.isLast);
    const flaw = last ? resumeFlaw(last, eventsOf(last)) : 'it was never tried';
    if (flaw && !(last && hasLostItsHost(last, own, evidence))) yield `thread ${thread} was not resumed: ${flaw}`;
  }
}

function resumeFlaw({ trouble }: Turn, events: Event[]): string | undefined {
  const envelope = events.at(-1);
  if (envelope?.type !== 'TurnComplete') return trouble ?? `its last event is ${envelope?.type}`;
  if (envelope.error) return `${envelope.error.code}: ${envelope.error.message}`;
  const hasCompleted = ofType(events, 'ToolCallEnd').some(
    ({ tool, outcome }) => tool !== 'setup' && outcome === 'completed',
  );
  return hasCompleted ? undefined : 'it completed no call';
}

/** A folder cannot move, and a host whose disk was deleted comes back as another. */
function hasLostItsHost(last: Turn, own: Turn[], { threads, stored, faults }: Evidence): boolean {
  const isFolder = threads.some(({ id, kind }) => id === last.thread && kind === 'folder');
  if (!isFolder || errorOf(last)?.code !== 'WorkspaceUnavailable') return false;
  const hosts = stored.filter(({ turnId }) => own.some(({ id }) => id === turnId)).map(({ host }) => host);
  return faults.some((fault) => fault.kind === 'delete-disk' && hosts.some((host) => host?.includes(fault.hostId)));
}

/** A file's name begins with that of the plan that writes it, or for an environment's setup with that of the thread. */
export function* lateWrites({ turns, events, writes }: Evidence) {
  const eventsOf = byTurn(events);
  const hasSetup = (turn: Turn) => ofType(eventsOf(turn), 'ToolCallBegin').some(({ tool }) => tool === 'setup');
  const byId = new Map(turns.map((turn) => [turn.id, turn]));
  const writers = new Map(turns.map((turn) => [turn.plan, turn]));
  for (const turn of turns.filter(hasSetup)) writers.set(turn.thread, turn);

  for (const { file, at } of writes) {
    const writer = writers.get(path.basename(file).split(/[.-]/)[0]!);
    // What a sub-agent leaves in the background lives in its parent's sandbox.
    const turn = writer?.parent ? byId.get(writer.parent) : writer;
    const lateMs = Math.floor(at) - Date.parse(turn?.envelope?.at ?? '');
    if (lateMs > 0) yield `${file} was written ${lateMs} ms after the envelope of ${turn?.id}`;
  }
}
