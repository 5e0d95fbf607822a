// What the model was sent: how often, in what shape and when.
import { byTurn, groupBy, ofType, type Event, type Evidence, type Request, type Turn } from './evidence.ts';
import type { Fault } from './faults.ts';

/** The longest that a request is on its way from a worker that is not frozen. */
const IN_FLIGHT_MS = 3000;

export function* badRequests({ run, turns, requests, events, faults }: Evidence) {
  for (const why of run.refusedAsMalformed) yield `the model refused a request: ${why}`;
  for (const { turnId, items } of requests) {
    for (const [callId, own] of groupBy(ofType(items, 'call', 'output'), (item) => item.callId)) {
      const types = own.map(({ type }) => type).join(', ');
      if (types !== 'call, output') yield `a request of ${turnId} has, for ${callId}: ${types}`;
    }
  }

  const [eventsOf, requestsOf] = [byTurn(events), byTurn(requests)];
  for (const turn of turns) {
    yield* overBudget(turn, requestsOf(turn), faults, run.maxRetries + 1);
    yield* afterTheStop(turn, requestsOf(turn), faults, eventsOf(turn));
  }
}

const countDuring = (faults: Fault[], kind: Fault['kind'], from: number, to: number) =>
  faults.filter((fault) => fault.kind === kind && fault.at <= to && fault.until >= from).length;

/**
 * A budget lasts until a response is recorded whole, which adds one assistant message to the history.
 * A drain moves a request at no cost, and a reset starts the count again.
 */
function* overBudget({ id }: Turn, requests: Request[], faults: Fault[], budget: number) {
  const resets = faults.filter((fault) => fault.kind === 'reset' && fault.turnId === id && fault.tookPlace);
  const wholeResponses = ({ items }: Request) => ofType(items, 'message').filter(({ role }) => role === 'assistant');
  for (const tries of groupBy(requests, (request) => wholeResponses(request).length).values()) {
    const [from, to] = [tries[0].at, tries.at(-1)!.at];
    const allowed = budget * (1 + countDuring(resets, 'reset', 0, to)) + countDuring(faults, 'drain', from, to);
    if (tries.length > allowed) yield `${id} sent ${tries.length} requests for one step, where ${allowed} are allowed`;
  }
}

/**
 * A request may be on its way when the turn stops: one, and one in each frozen worker.
 * But such a request cannot know of anything that happened afterwards.
 */
function* afterTheStop({ id, endedAt = Infinity }: Turn, requests: Request[], faults: Fault[], events: Event[]) {
  const abort = faults.filter((fault) => fault.kind === 'abort').find(({ turnId }) => turnId === id);
  const stoppedAt = Math.min(abort?.acknowledgedAt ?? Infinity, endedAt);
  const late = requests.map(({ at }) => at).filter((at) => at > stoppedAt);
  const freezes = countDuring(faults, 'freeze', stoppedAt, Math.max(...late));
  const inFlight = late.some((at) => at <= stoppedAt + IN_FLIGHT_MS) ? 1 : 0;
  if (late.length > inFlight + freezes) yield `${id} sent ${late.length} requests after it was stopped`;

  const sent = new Set(requests.flatMap(({ items }) => ofType(items, 'output').map(({ callId }) => callId)));
  for (const { callId, seq, outcome, executed } of ofType(events, 'ToolCallEnd')) {
    const isAfter = (outcome === 'aborted' && executed) || seq > (abort?.lastSeq ?? Infinity);
    if (isAfter && sent.has(callId)) yield `${id} sent the output of ${callId}, which ended after the abort`;
  }
}
