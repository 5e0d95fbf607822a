// The checker judges from the evidence alone. Nothing in this folder imports pawl, or anything else outside it but Node.
import { isDeepStrictEqual } from 'node:util';
import { groupBy, ofType, type Event, type Evidence, type Request, type Turn } from './evidence.ts';
import type { Fault } from './faults.ts';

/** The longest that a request is on its way from a worker that is not frozen. */
const IN_FLIGHT_MS = 3000;

/** For each property, a sentence about each violation. */
export function check(evidence: Evidence): Record<string, string[]> {
  return {
    '1. No effect happened twice': [...repeatedEffects(evidence)],
    '2. Every report of a call is true': [...untrueReports(evidence)],
    '3. One envelope a turn, one output a call': [...unpairedEnds(evidence)],
    '4. No request over budget, malformed or after an abort': [...badRequests(evidence)],
    '5. No process left, and every thread resumes': [...leftovers(evidence)],
    '6. One commit a delivered turn, with all of its work': [...wrongDeliveries(evidence)],
  };
}

function byTurn<Value extends { turnId: string }>(values: Value[]): (turn: Turn) => Value[] {
  const groups = groupBy(values, ({ turnId }) => turnId);
  return ({ id }) => groups.get(id) ?? [];
}

function* repeatedEffects({ marks }: Evidence) {
  for (const [mark, copies] of groupBy(marks, (each) => each)) {
    if (copies.length > 1) yield `${mark} took effect ${copies.length} times`;
  }
}

/** A call that was stopped or lost may have left its mark or not. */
function* untrueReports({ marks, events }: Evidence) {
  const marked = new Set(marks);
  const ends = ofType(events, 'ToolCallEnd');
  for (const { callId, outcome, executed } of ends) {
    if (outcome === 'completed' && !marked.has(callId)) yield `${callId} is reported as completed, but left no mark`;
    if (!executed && marked.has(callId)) yield `${callId} is reported as not executed, but left its mark`;
  }
  const reported = new Set(ends.map(({ callId }) => callId));
  for (const mark of marked) if (!reported.has(mark)) yield `${mark} took effect, and was never reported`;
}

function* unpairedEnds({ turns, events, requests }: Evidence) {
  const [eventsOf, requestsOf] = [byTurn(events), byTurn(requests)];
  for (const turn of turns) yield* envelopeFlaws(turn, eventsOf(turn));

  for (const [callId, own] of groupBy(ofType(events, 'ToolCallBegin', 'ToolCallEnd'), (event) => event.callId)) {
    const types = own.map(({ type }) => type).join(', ');
    if (types !== 'ToolCallBegin, ToolCallEnd') yield `${callId} has the events ${types}`;
  }

  // The last request of a thread holds all of its history, which must agree with the events.
  for (const thread of groupBy(turns, (turn) => turn.thread).values()) {
    const last = requestsOf(thread.at(-1)!).at(-1);
    if (last) yield* historyFlaws(last, thread.flatMap(eventsOf));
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
  for (const { callId, output } of ofType(events, 'ToolCallEnd')) {
    const own = outputsOf.get(callId);
    if (own?.length !== 1) yield `${callId} has ${own?.length ?? 0} outputs in its thread's history`;
    else if (!output.startsWith(own[0].text)) yield `${callId} has one output for the model, and another in its event`;
    outputsOf.delete(callId);
  }
  for (const callId of outputsOf.keys()) yield `${callId} has an output for the model, but no event`;
}

function* badRequests({ run, turns, requests, events, faults }: Evidence) {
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

function* leftovers({ run, turns, events }: Evidence) {
  for (const { id, survivors } of [...turns, { id: 'the run', survivors: run.survivors }]) {
    for (const { pid, command } of survivors) yield `process ${pid} outlived ${id}: ${command}`;
  }

  const eventsOf = byTurn(events);
  for (const [thread, own] of groupBy(turns, (turn) => turn.thread)) {
    const last = own.find((turn) => turn.isLast);
    const flaw = last ? resumeFlaw(last, eventsOf(last)) : 'it was never tried';
    if (flaw) yield `thread ${thread} was not resumed: ${flaw}`;
  }
}

function resumeFlaw({ trouble }: Turn, events: Event[]): string | undefined {
  const envelope = events.at(-1);
  if (envelope?.type !== 'TurnComplete') return trouble ?? `its last event is ${envelope?.type}`;
  if (envelope.error) return `${envelope.error.code}: ${envelope.error.message}`;
  const hasCompleted = ofType(events, 'ToolCallEnd').some(({ outcome }) => outcome === 'completed');
  return hasCompleted ? undefined : 'it completed no call';
}

function* wrongDeliveries({ run, turns, events, commits }: Evidence) {
  if (!run.push) return;
  const [eventsOf, commitsOf] = [byTurn(events), byTurn(commits)];
  for (const thread of groupBy(turns, (turn) => turn.thread).values()) {
    let due: string[] = [];
    for (const turn of thread) {
      const { id, envelope } = turn;
      const own = commitsOf(turn);
      if (own.length > 1) yield `${id} has ${own.length} commits`;
      const hasLostWork = ofType(eventsOf(turn), 'Warning').some(({ message }) => /may be lost/.test(message));
      const completed = ofType(eventsOf(turn), 'ToolCallEnd').filter(({ outcome }) => outcome === 'completed');
      due = hasLostWork ? [] : [...due, ...completed.map(({ callId }) => callId)];
      if (envelope?.type !== 'TurnComplete' || envelope.error) continue;

      const { delivery } = envelope;
      const commit = commits.find((each) => each.id === delivery?.commit && each.branch === delivery.branch);
      if (delivery && !commit) yield `${id} reports a commit that is not on its branch`;
      const missing = due.filter((mark) => !commit?.notes.includes(mark));
      if (missing.length) yield `${id} succeeded, and nothing warned that its branch lacks ${missing.join(', ')}`;
    }
  }
}
