import { isDeepStrictEqual } from 'node:util';
import { groupBy, ofType } from './lists.js';

export function* unpairedEnds({ turns, events, requests }) {
  const eventsOf = groupBy(events, (event) => event.turnId);
  for (const turn of turns) yield* envelopeFlaws(turn, eventsOf.get(turn.id) ?? []);

  const calls = groupBy(ofType(events, 'ToolCallBegin', 'ToolCallEnd'), (event) => event.callId);
  for (const [callId, own] of calls) {
    const types = own.map(({ type }) => type).join(', ');
    if (types !== 'ToolCallBegin, ToolCallEnd') yield `${callId} has the events ${types}`;
  }

  // The last request of a thread holds all of its history, which must tell the same story as the events.
  const requestsOf = groupBy(requests, (request) => request.turnId);
  for (const thread of groupBy(turns, (turn) => turn.thread).values()) {
    const last = requestsOf.get(thread.at(-1).id)?.at(-1);
    if (!last) continue;
    const ends = thread.flatMap(({ id }) => ofType(eventsOf.get(id) ?? [], 'ToolCallEnd'));
    yield* historyFlaws(ofType(last.items, 'output'), ends);
  }
}

function* envelopeFlaws({ id, envelope: followed, trouble }, events) {
  const envelopes = ofType(events, 'TurnComplete', 'TurnAborted');
  if (envelopes.length !== 1) yield `${id} has ${envelopes.length} envelopes${trouble ? ` (${trouble})` : ''}`;
  else if (envelopes[0] !== events.at(-1)) yield `${id} has ${events.at(-1).type} after its envelope`;
  else if (!followed) yield `${id} was given up on before its envelope (${trouble})`;
  else if (!isDeepStrictEqual(envelopes[0], followed)) yield `${id} has another envelope than its follower got`;
}

function* historyFlaws(outputs, ends) {
  const outputsOf = groupBy(outputs, (output) => output.callId);
  for (const { callId, output } of ends) {
    const own = outputsOf.get(callId) ?? [];
    if (own.length !== 1) yield `${callId} has ${own.length} outputs in its thread's history`;
    // The log keeps only the start of each text.
    else if (!output.startsWith(own[0].text)) yield `${callId} has one output for the model, and another in its event`;
    outputsOf.delete(callId);
  }
  for (const callId of outputsOf.keys()) yield `${callId} has an output for the model, but no event`;
}
