import { isEnvelope, type Envelope, type EventOf, type TurnEvent } from '../../protocol/events.ts';
import type { TurnRecord } from '../../protocol/operations.ts';

export interface Call {
  type: 'Call';
  begin: EventOf<'ToolCallBegin'>;
  end?: EventOf<'ToolCallEnd'>;
  /** Its approvals, its escalation attempt and its sub-agent. */
  events: TurnEvent[];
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

export const timeOf = ({ at }: { at: string }) => Date.parse(at);

export const callsOf = ({ entries }: Step) => entries.filter((entry) => entry.type === 'Call');

/** Where a call stands that has not ended. */
export function openStateOf({ begin, events }: Call): string {
  const last = events.findLast((event) => 'callId' in event && event.callId === begin.callId);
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
      case 'StreamError':
        return this.#addToRequest(event);
      case 'TokenCount':
        this.#addToRequest(event);
        this.#isAnswered = !isOverflow(event);
        return;
      case 'Warning':
        return event.retryAt ? this.#askAgain(event) : void this.#current.entries.push(event);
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
      case 'AgentSpawned':
        return void (this.#callFor(event.callId)?.events ?? this.#current.entries).push(event);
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

  /** The response just counted, if any, was a summary or a refusal. */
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
