import { isEnvelope, type Envelope, type EventOf, type TurnEvent } from '../../protocol/events.ts';
import type { TurnRecord } from '../../protocol/operations.ts';

type CallEvent = EventOf<'ApprovalRequested' | 'ApprovalResolved' | 'EscalationAttempt' | 'AgentSpawned'>;

export interface Call {
  type: 'Call';
  begin: EventOf<'ToolCallBegin'>;
  end?: EventOf<'ToolCallEnd'>;
  /** Its approvals, its escalation attempt and its sub-agent. */
  events: CallEvent[];
}

export type Entry = Call | TurnEvent;

export interface Step {
  /** 0 holds what came before the model was asked, such as `--setup`. */
  number: number;
  entries: Entry[];
}

/** A turn's events, arranged for reading. Times are milliseconds since the epoch. */
export interface Timeline {
  from: number;
  to: number;
  steps: Step[];
  started?: EventOf<'TurnStarted'>;
  diff?: EventOf<'TurnDiff'>;
  envelope?: Envelope;
}

const timeOf = ({ at }: { at: string }) => Date.parse(at);

export const callsOf = ({ entries }: Step) => entries.filter((entry) => entry.type === 'Call');

/** The state of a call that has not ended. */
export function openStateOf({ begin, events }: Call): string {
  const last = events.findLast((event) => event.callId === begin.callId);
  return last?.type === 'ApprovalRequested' ? 'waiting for approval' : 'running';
}

/** A request that was too long is reported as a full window with no output. */
export const isOverflow = ({ last, contextWindow }: EventOf<'TokenCount'>) =>
  last.inputTokens === contextWindow && last.outputTokens === 0;

/** Events carry no step number, so a step ends where the model is asked again after a response or a call. */
class Steps {
  #current: Step = { number: 0, entries: [] };
  readonly all = [this.#current];
  readonly #openCalls = new Map<string, Call>();
  #isAnswered = true;

  add(event: TurnEvent): void {
    switch (event.type) {
      case 'Reasoning':
      case 'AgentMessage':
      case 'UserMessage':
        return this.#addToRequest(event);
      case 'TokenCount':
        this.#addToRequest(event);
        this.#isAnswered = !isOverflow(event);
        return;
      case 'Warning':
        return event.retryAt ? this.#askAgain(event) : void this.#current.entries.push(event);
      case 'StreamError':
      case 'ContextCompacted':
        return this.#askAgain(event);
      case 'ToolCallBegin':
        return this.#begin(event);
      case 'ToolCallEnd': {
        const call = this.#openCalls.get(event.callId);
        if (call) call.end = event;
        return void this.#openCalls.delete(event.callId);
      }
      case 'ApprovalRequested':
      case 'ApprovalResolved':
      case 'EscalationAttempt':
      case 'AgentSpawned': {
        const call = this.#callFor(event.callId);
        if (call) call.events.push(event);
        else this.#current.entries.push(event);
        return;
      }
      case 'PlanUpdated':
        return void this.#current.entries.push(event);
      default:
    }
  }

  /** A sub-agent's approvals name a call of its own turn. They go under the sub-agent, if only one is running. */
  #callFor(callId: string): Call | undefined {
    const agents = [...this.#openCalls.values()].filter(({ begin }) => begin.tool === 'spawn_agent');
    return this.#openCalls.get(callId) ?? (agents.length === 1 ? agents[0] : undefined);
  }

  #addToRequest(event: TurnEvent): void {
    if (this.#isAnswered) {
      this.#current = { number: this.all.length, entries: [] };
      this.all.push(this.#current);
      this.#isAnswered = false;
    }
    this.#current.entries.push(event);
  }

  /** The response just counted, if any, was a summary or a refusal, or it broke. */
  #askAgain(event: TurnEvent): void {
    if (this.#current.number > 0 && callsOf(this.#current).length === 0) this.#isAnswered = false;
    this.#addToRequest(event);
  }

  #begin(begin: EventOf<'ToolCallBegin'>): void {
    const call: Call = { type: 'Call', begin, events: [] };
    this.#openCalls.set(begin.callId, call);
    this.#current.entries.push(call);
    this.#isAnswered = true;
  }
}

export function timelineOf({ turn, events }: TurnRecord, now = Date.now()): Timeline {
  const steps = new Steps();
  for (const event of events) steps.add(event);
  const envelope = events.findLast(isEnvelope);
  const from = timeOf(events[0] ?? { at: turn.createdAt });
  return {
    from,
    to: Math.max(from, timeOf(events.at(-1) ?? { at: turn.since }), turn.status === 'running' ? now : from),
    steps: steps.all.filter(({ entries }) => entries.length > 0),
    started: events.find((event) => event.type === 'TurnStarted'),
    diff: events.findLast((event) => event.type === 'TurnDiff'),
    envelope,
  };
}

export function countRetries({ steps }: Timeline) {
  const entries = steps.flatMap((step) => step.entries);
  const calls = steps.flatMap(callsOf);
  return {
    transport: entries.filter(({ type }) => type === 'StreamError').length,
    escalation: calls.filter(({ events }) => events.some(({ type }) => type === 'EscalationAttempt')).length,
    corrective: calls.filter(({ begin }) => begin.corrective).length,
  };
}

export const spanKinds = ['sampling', 'tool', 'waiting'] as const;

type SpanKind = (typeof spanKinds)[number];

export interface Span {
  kind: SpanKind;
  from: number;
  to: number;
}

/** The time that an entry took, within its turn's: an abort cuts a wait short, and workers' clocks differ. */
export function spansOf(entry: Entry, { from, to }: Timeline): Span[] {
  const within = (time: number) => Math.min(Math.max(time, from), to);
  return wholeSpansOf(entry, to).map((span) => ({
    kind: span.kind,
    from: within(span.from),
    to: within(Math.max(span.from, span.to)),
  }));
}

function wholeSpansOf(entry: Entry, now: number): Span[] {
  if (entry.type === 'Call') return callSpans(entry, now);
  const at = timeOf(entry);
  switch (entry.type) {
    case 'TokenCount':
      return [{ kind: 'sampling', from: at - entry.durationMs, to: at }];
    case 'StreamError':
      return [{ kind: 'waiting', from: at, to: at + entry.delayMs }];
    case 'Warning':
      return entry.retryAt ? [{ kind: 'waiting', from: at, to: Date.parse(entry.retryAt) }] : [];
    default:
      return [];
  }
}

/** A call runs, except while it waits for an approval. */
function callSpans({ begin, events, end }: Call, now: number): Span[] {
  const changes = [begin, ...events.filter(({ type }) => type === 'ApprovalRequested' || type === 'ApprovalResolved')];
  const awaited = new Set<string>();
  return changes.map((change, index) => {
    if (change.type === 'ApprovalRequested') awaited.add(change.approvalId);
    if (change.type === 'ApprovalResolved') awaited.delete(change.approvalId);
    const next = changes[index + 1] ?? end;
    const kind = awaited.size > 0 ? 'waiting' : 'tool';
    return { kind, from: timeOf(change), to: next ? timeOf(next) : now };
  });
}

/** The spans of one kind, in order. Spans that overlap, or are at most `gap` apart, become one. */
export function mergedSpans(timeline: Timeline, kind: SpanKind, gap = 0): Span[] {
  const spans = timeline.steps
    .flatMap(({ entries }) => entries.flatMap((entry) => spansOf(entry, timeline)))
    .filter((span) => span.kind === kind)
    .sort((a, b) => a.from - b.from);
  const merged: Span[] = [];
  for (const span of spans) {
    const last = merged.at(-1);
    if (last && span.from <= last.to + gap) last.to = Math.max(last.to, span.to);
    else merged.push(span);
  }
  return merged;
}

export const lengthOf = (spans: Span[]) => spans.reduce((sum, { from, to }) => sum + to - from, 0);
