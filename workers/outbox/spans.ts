// A turn's spans, from its stored events, in OpenTelemetry's GenAI conventions. Each attribute is picked by name, so that
// no prompt, command, output or error message gets in.

import type { Attributes } from '@opentelemetry/api';
import { readLastingEvents, type Ledger, type Turn } from '../../ledger/index.ts';
import { isEnvelope, type EventOf, type TurnEvent, type Usage } from '../../protocol/events.ts';

export interface SpanTree {
  /** Tells it from its siblings, and is the same whenever it is built. */
  key: string;
  name: string;
  from: number;
  to: number;
  /** One with `error.type` has failed. */
  attributes: Attributes;
  events?: { name: string; at: number; attributes: Attributes }[];
  children?: SpanTree[];
}

const timeOf = ({ at }: TurnEvent) => Date.parse(at);

/** Undefined for a turn that has not ended. */
export async function spansOfTurn(ledger: Ledger, turn: Turn): Promise<SpanTree | undefined> {
  const events = await readLastingEvents(ledger, turn.id);
  const envelope = events.findLast(isEnvelope);
  if (!envelope) return undefined;
  const to = timeOf(envelope);
  const from = Math.min(turn.startsAt, to);
  const children: SpanTree[] = [];
  const marks: SpanTree['events'] = [];
  const openCalls = new Map<string, SpanTree>();
  let previous = from;

  for (const event of events) {
    const [key, at] = [String(event.seq), timeOf(event)];
    const mark = (attributes: Attributes) => marks.push({ name: event.type, at, attributes });
    switch (event.type) {
      case 'TokenCount': {
        const outcome = event.refused ? { 'error.type': 'refused' } : usageAttributes(event.last);
        children.push(chatSpan(turn, key, Math.max(from, at - event.durationMs), at, outcome));
        break;
      }
      case 'ToolCallBegin': {
        const span = toolSpan(event, to);
        openCalls.set(event.callId, span);
        children.push(span);
        break;
      }
      case 'AgentSpawned': {
        const agent = await ledger.turn(event.agentTurnId);
        const spans = agent && (await spansOfTurn(ledger, agent));
        if (spans) openCalls.get(event.callId)?.children?.push(spans);
        break;
      }
      case 'ToolCallEnd':
        endToolSpan(openCalls.get(event.callId), event);
        break;
      case 'Delivered':
        children.push(deliverySpan(previous, at));
        break;
      case 'StreamError':
        mark({ 'error.type': event.error.code, 'pawl.attempt': event.attempt });
        break;
      case 'ApprovalRequested':
      case 'EscalationAttempt':
        mark({ 'gen_ai.tool.call.id': event.callId });
        break;
      case 'ApprovalResolved':
        mark({ 'gen_ai.tool.call.id': event.callId, 'pawl.decision': event.decision });
        break;
      default:
    }
    previous = at;
  }

  const attributes = {
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.agent.name': 'pawl',
    ...modelAttributes(turn),
    ...usageAttributes(envelope.usage),
    'pawl.turn.id': turn.id,
    'pawl.turn.status': turn.lifecycle.status,
    'pawl.turn.by': turn.by,
    'pawl.team': turn.team,
    'pawl.task_queue': turn.taskQueue,
    'error.type': turn.lifecycle.error?.code,
  };
  const key = `${turn.threadUid}/${turn.ordinal}`;
  return { key, name: 'invoke_agent pawl', from, to, attributes, events: marks, children };
}

export const deliverySpan = (from: number, to: number): SpanTree => ({
  key: `deliver ${to}`,
  name: 'deliver',
  from,
  to,
  attributes: {},
});

function chatSpan(turn: Turn, key: string, from: number, to: number, outcome: Attributes): SpanTree {
  const attributes = { 'gen_ai.operation.name': 'chat', ...modelAttributes(turn), ...outcome };
  return { key, name: `chat ${turn.lifecycle.settings?.model}`, from, to, attributes };
}

function toolSpan(begin: EventOf<'ToolCallBegin'>, turnEnd: number): SpanTree {
  // The model can put any text where a tool's name belongs.
  const tool = /^[\w.-]{1,64}$/.test(begin.tool) ? begin.tool : 'unknown';
  const attributes = {
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': tool,
    'gen_ai.tool.call.id': begin.callId,
    'pawl.call.corrective': begin.corrective,
  };
  return {
    key: String(begin.seq),
    name: `execute_tool ${tool}`,
    from: timeOf(begin),
    to: turnEnd,
    attributes,
    children: [],
  };
}

function endToolSpan(span: SpanTree | undefined, end: EventOf<'ToolCallEnd'>): void {
  if (!span) return;
  span.to = timeOf(end);
  Object.assign(span.attributes, {
    'pawl.call.outcome': end.outcome,
    'process.exit.code': end.exitCode,
    'error.type': end.success ? undefined : end.outcome,
  });
}

const modelAttributes = ({ threadId, lifecycle: { settings } }: Turn): Attributes => ({
  'gen_ai.conversation.id': threadId,
  'gen_ai.provider.name': settings?.provider,
  'gen_ai.request.model': settings?.model,
});

const usageAttributes = (usage: Usage): Attributes => ({
  'gen_ai.usage.input_tokens': usage.inputTokens,
  'gen_ai.usage.cache_read.input_tokens': usage.cachedInputTokens,
  'gen_ai.usage.output_tokens': usage.outputTokens,
  'pawl.cost_usd': usage.costUsd,
});
