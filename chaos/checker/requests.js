import { groupBy, ofType } from './lists.js';

/** The longest that a request is on its way from a worker that is not frozen. */
const IN_FLIGHT_MS = 3000;

export function* badRequests({ run, turns, requests, events, faults }) {
  for (const why of run.refusedAsMalformed) yield `the model refused a request: ${why}`;
  for (const request of requests) yield* pairingFlaws(request);

  const requestsOf = groupBy(requests, (request) => request.turnId);
  const endsOf = groupBy(ofType(events, 'ToolCallEnd'), (event) => event.turnId);
  for (const turn of turns) {
    const own = requestsOf.get(turn.id) ?? [];
    yield* overBudget(turn, own, faults, run.maxRetries + 1);
    yield* afterTheStop(turn, own, faults, endsOf.get(turn.id) ?? []);
  }
}

function* pairingFlaws({ turnId, items }) {
  for (const [callId, own] of groupBy(ofType(items, 'call', 'output'), (item) => item.callId)) {
    const types = own.map(({ type }) => type).join(', ');
    if (types !== 'call, output') yield `a request of ${turnId} has, for ${callId}: ${types}`;
  }
}

const countDuring = (faults, kind, from, to) =>
  faults.filter((fault) => fault.kind === kind && fault.at <= to && fault.until >= from).length;

/**
 * A budget lasts until a response is recorded whole, which adds one assistant message to the history.
 * A drain moves a request at no cost, and a reset starts the count again.
 */
function* overBudget({ id }, requests, faults, budget) {
  const resets = faults.filter((fault) => fault.turnId === id && fault.tookPlace);
  const wholeResponses = ({ items }) => items.filter(({ role }) => role === 'assistant').length;
  for (const tries of groupBy(requests, wholeResponses).values()) {
    const [from, to] = [tries[0].at, tries.at(-1).at];
    const allowed = budget * (1 + countDuring(resets, 'reset', 0, to)) + countDuring(faults, 'drain', from, to);
    if (tries.length > allowed) yield `${id} sent ${tries.length} requests for one step, where ${allowed} are allowed`;
  }
}

/**
 * A request may be on its way when the turn stops: one, and one in each frozen worker.
 * But such a request cannot know of anything that happened afterwards.
 */
function* afterTheStop({ id, endedAt = Infinity }, requests, faults, ends) {
  const abort = faults.find((fault) => fault.turnId === id && fault.acknowledgedAt);
  const stoppedAt = Math.min(abort?.acknowledgedAt ?? Infinity, endedAt);
  const late = requests.filter(({ at }) => at > stoppedAt);
  const freezes = countDuring(faults, 'freeze', stoppedAt, late.at(-1)?.at);
  const inFlight = late[0]?.at <= stoppedAt + IN_FLIGHT_MS ? 1 : 0;
  if (late.length > inFlight + freezes) yield `${id} sent ${late.length} requests after it was stopped`;

  const sent = new Set(requests.flatMap(({ items }) => ofType(items, 'output').map(({ callId }) => callId)));
  for (const { callId, seq, outcome, executed } of ends) {
    const isAfter = (outcome === 'aborted' && executed) || seq > (abort?.lastSeq ?? Infinity);
    if (isAfter && sent.has(callId)) yield `${id} sent the output of ${callId}, which ended after the abort`;
  }
}
