import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { countMessages, countOpenTurns, type Ledger, type Turn } from '../ledger/index.ts';
import { errorCodes } from '../protocol/errors.ts';
import type { EventBody } from '../protocol/events.ts';
import type { Log } from '../protocol/operations.ts';

const retryKinds = ['transport_retry', 'escalation_attempt', 'corrective_call'] as const;

/** Counts the events that this worker commits, so that a replay or a reset counts nothing twice. Returns what a scrape gets. */
export function collectMetrics(ledger: Ledger, taskQueue: string, log: Log): () => Promise<string> {
  const registry = new Registry();
  const common = (name: string, help: string, labelNames: string[]) => ({
    name: `pawl_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const counter = (name: string, help: string, ...labels: string[]) =>
    new Counter(common(`${name}_total`, help, labels));
  const timer = (name: string, help: string, ...labels: string[]) =>
    new Histogram({ ...common(`${name}_seconds`, help, labels), buckets: exponentialBuckets(0.025, 3, 13) });

  const turns = counter('turns', 'Turns that ended.', 'end', 'code');
  const retries = counter('retries', 'The three kinds of retry.', 'kind');
  const calls = counter('tool_calls', 'Calls that ended.', 'tool', 'outcome');
  const lost = counter('lost_calls', 'Calls that started and whose end is unknown.');
  const tokens = counter('tokens', 'Tokens; input leaves out cached_input.', 'model', 'type');
  const cost = counter('cost_usd', 'US dollars spent, on models that have prices.', 'model');
  const unpriced = new Set<string>();
  const queueTime = timer('queue_wait', 'From when a turn was due until it started.');
  const turnTime = timer('turn_duration', 'From when a turn was due until it ended.');
  const modelTime = timer('model_response', 'From a request until its response was complete.', 'model');
  const toolTime = timer('tool_duration', 'How long calls ran.', 'tool');
  const open = new Gauge(
    common('open_turns', "The task queue's open turns. Every worker reports the same.", ['waiting_on']),
  );
  const outbox = new Gauge(
    common('outbox_messages', "The store's unsent webhooks and traces. Every worker reports the same.", ['state']),
  );

  // A series that first shows at 1 has no increase for an alert to see.
  for (const code of errorCodes) turns.inc({ end: 'failed', code }, 0);
  for (const end of ['completed', 'aborted']) turns.inc({ end, code: '' }, 0);
  for (const kind of retryKinds) retries.inc({ kind }, 0);
  const retried = (kind: (typeof retryKinds)[number]) => retries.inc({ kind });

  ledger.onEvent = (event: EventBody, turn: Turn, now: number) => {
    const age = Math.max(0, now - turn.startsAt) / 1000;
    const model = turn.lifecycle.settings?.model ?? '';
    switch (event.type) {
      case 'TurnStarted':
        return queueTime.observe(age);
      case 'StreamError':
        return retried('transport_retry');
      case 'EscalationAttempt':
        return retried('escalation_attempt');
      case 'ToolCallBegin':
        return event.corrective && retried('corrective_call');
      case 'ToolCallEnd': {
        const { tool, outcome, executed, durationMs } = event;
        // The model can make up any number of names, but none of those runs.
        calls.inc({ tool: executed ? tool : '', outcome });
        if (outcome === 'lost') lost.inc();
        return executed && toolTime.observe({ tool }, Math.max(0, durationMs) / 1000);
      }
      case 'TokenCount': {
        if (event.refused) return;
        const { inputTokens, cachedInputTokens: cached_input, outputTokens: output, costUsd } = event.last;
        if (costUsd !== undefined) cost.inc({ model }, costUsd);
        else if (!unpriced.has(model)) log.warn({ model }, 'the model has no prices, so its cost is not counted');
        if (costUsd === undefined) unpriced.add(model);
        for (const [type, count] of Object.entries({ input: inputTokens - cached_input, cached_input, output })) {
          tokens.inc({ model, type }, Math.max(0, count));
        }
        return modelTime.observe({ model }, event.durationMs / 1000);
      }
      case 'TurnComplete':
      case 'TurnAborted':
        turns.inc({ end: turn.lifecycle.status, code: turn.lifecycle.error?.code ?? '' });
        return turnTime.observe(age);
      default:
        return;
    }
  };

  return async () => {
    // The counters matter most while the store is away.
    const rows = await countOpenTurns(ledger, taskQueue).catch(() => []);
    open.reset();
    for (const { waiting_on, count } of rows) open.set({ waiting_on: waiting_on ?? '' }, count);
    const messages = await countMessages(ledger).catch(() => undefined);
    outbox.reset();
    if (messages) outbox.set({ state: 'pending' }, messages.pending);
    if (messages) outbox.set({ state: 'given_up' }, messages.givenUp);
    return registry.metrics();
  };
}
