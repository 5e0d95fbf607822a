import { groupBy, ofType } from './lists.js';

export function* leftovers({ run, turns, events }) {
  for (const { id, survivors } of [...turns, { id: 'the run', survivors: run.survivors }]) {
    for (const { pid, command } of survivors) yield `process ${pid} outlived ${id}: ${command}`;
  }

  const eventsOf = groupBy(events, (event) => event.turnId);
  for (const [thread, own] of groupBy(turns, (turn) => turn.thread)) {
    const last = own.find((turn) => turn.isLast);
    const flaw = last ? resumeFlaw(last, eventsOf.get(last.id) ?? []) : 'it was never tried';
    if (flaw) yield `thread ${thread} was not resumed: ${flaw}`;
  }
}

function resumeFlaw({ trouble }, events) {
  const envelope = events.at(-1);
  if (envelope?.type !== 'TurnComplete') return trouble ?? `its last event is ${envelope?.type}`;
  if (envelope.error) return `${envelope.error.code}: ${envelope.error.message}`;
  return ofType(events, 'ToolCallEnd').some(({ outcome }) => outcome === 'completed')
    ? undefined
    : 'it completed no call';
}
