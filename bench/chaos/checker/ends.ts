// That everything ends, once, and for a reason.
import { isDeepStrictEqual } from 'node:util';
import {
  byTurn,
  errorOf,
  groupBy,
  hasSucceeded,
  ofType,
  type Event,
  type Evidence,
  type Request,
  type Turn,
} from './evidence.ts';
import { causeOf, type Fault } from './faults.ts';

export function* unpairedEnds({ turns, events, requests }: Evidence) {
  const [eventsOf, requestsOf] = [byTurn(events), byTurn(requests)];
  for (const turn of turns) yield* envelopeFlaws(turn, eventsOf(turn));

  // pawl numbers its own calls within the turn.
  const keyOf = ({ turnId, tool, callId }: Event & { tool: string; callId: string }) =>
    tool === 'setup' ? `${callId} of ${turnId}` : callId;
  for (const [call, own] of groupBy(ofType(events, 'ToolCallBegin', 'ToolCallEnd'), keyOf)) {
    const types = own.map(({ type }) => type).join(', ');
    if (types !== 'ToolCallBegin, ToolCallEnd') yield `${call} has the events ${types}`;
  }

  // The last request of a conversation that came to its answer holds all of its history, which must agree with the events.
  for (const conversation of groupBy(turns, (turn) => (turn.parent ? turn.id : turn.thread)).values()) {
    const answered = conversation.slice(0, conversation.findLastIndex(hasSucceeded) + 1);
    const last = answered.length ? requestsOf(answered.at(-1)!).at(-1) : undefined;
    if (last) yield* historyFlaws(last, answered.flatMap(eventsOf));
  }
}

function* envelopeFlaws({ id, envelope: followed, trouble }: Turn, events: Event[]) {
  const envelopes = ofType(events, 'TurnComplete', 'TurnAborted');
  if (envelopes.length !== 1) yield `${id} has ${envelopes.length} envelopes${trouble ? ` (${trouble})` : ''}`;
  else if (envelopes[0] !== events.at(-1)) yield `${id} has ${events.at(-1)?.type} after its envelope`;
  else if (!followed) yield `${id} was given up on before its envelope (${trouble})`;
  else if (!isDeepStrictEqual(envelopes[0], followed)) yield `${id} has another envelope than its follower got`;
}

function* historyFlaws({ items }: Request, events: Event[]) {
  const outputsOf = groupBy(ofType(items, 'output'), (output) => output.callId);
  for (const { callId, tool, output } of ofType(events, 'ToolCallEnd')) {
    if (tool === 'setup') continue; // It is pawl's own call.
    const own = outputsOf.get(callId);
    if (own?.length !== 1) yield `${callId} has ${own?.length ?? 0} outputs in its thread's history`;
    else if (!output.startsWith(own[0].text)) yield `${callId} has one output for the model, and another in its event`;
    outputsOf.delete(callId);
  }
  for (const callId of outputsOf.keys()) yield `${callId} has an output for the model, but no event`;
}

export function* stillRunning({ stored, turns, watches }: Evidence) {
  for (const { turnId, status } of stored) if (status === 'running') yield `${turnId} is still running`;
  const listed = new Set(stored.map(({ turnId }) => turnId));
  for (const { id } of turns) if (!listed.has(id)) yield `${id} is not in the store's list`;

  const byId = new Map(turns.map((turn) => [turn.id, turn]));
  for (const { thread, cause, ending, status, rounds, trouble } of watches) {
    const round = byId.get(rounds[0] ?? '');
    const needsPerson = round && (round.envelope?.type === 'TurnAborted' || errorOf(round)?.code === 'Fatal');
    const expected = needsPerson ? 'stopped' : ending;
    if (status !== expected)
      yield `the watch of ${thread} is ${status}, not ${expected}${trouble ? ` (${trouble})` : ''}`;
    if (rounds.length !== 1) yield `the watch of ${thread} has ${rounds.length} rounds for one ${cause}`;
  }
}

/** Each Fatal turn, with the fault that explains it. A sub-agent's Fatal is its parent's too. */
export function fatalTurns({ turns, events, faults }: Evidence): { turn: Turn; cause?: Fault }[] {
  const eventsOf = byTurn(events);
  const fatal = turns.filter((turn) => errorOf(turn)?.code === 'Fatal');
  const explain = (turn: Turn): Fault | undefined =>
    causeOf(turn, { events: eventsOf(turn), faults }) ??
    fatal
      .filter(({ parent }) => parent === turn.id)
      .map(explain)
      .find(Boolean);
  return fatal.map((turn) => ({ turn, cause: explain(turn) }));
}

export function* unexplainedFatals(evidence: Evidence) {
  for (const { turn, cause } of fatalTurns(evidence)) {
    if (!cause) yield `${turn.id} is Fatal, and no fault explains it: ${errorOf(turn)?.message}`;
  }
}
