import type { z } from 'zod';
import type { Decision } from '../protocol/approvals.ts';
import type { DeliverOptions, DeliveryStatus, WatchOptions, WatchSummary } from '../protocol/delivery.ts';
import { noSuchTurn, turnError, UsageError, type TurnError } from '../protocol/errors.ts';
import { isEnvelope, type Envelope, type EventOf, type TurnEvent } from '../protocol/events.ts';
import type { Patch, TurnRecord, TurnSummary } from '../protocol/operations.ts';
import { describeIssues } from '../protocol/validation.ts';
import { flawOfSteering } from '../protocol/workflow.ts';
import { awaitDelivery } from './deliveries.ts';
import { getTurn, type FollowOptions, type Gateway } from './gateway.ts';

/** A turn's envelope, tagged by how it ended. A failed turn is a value, not an exception. */
export type TurnResult<Output = unknown> =
  | ({ status: 'completed'; error: null; output: Output } & Omit<EventOf<'TurnComplete'>, 'output'>)
  | ({ status: 'failed'; error: TurnError } & EventOf<'TurnComplete'>)
  | ({ status: 'aborted' } & EventOf<'TurnAborted'>);

async function resultOf<Output>(
  envelope: Envelope,
  schema: z.ZodType<Output> | undefined,
): Promise<TurnResult<Output>> {
  if (envelope.type === 'TurnAborted') return { status: 'aborted', ...envelope };
  if (envelope.error) return { status: 'failed', ...envelope, error: envelope.error };
  const parsed = await schema?.safeParseAsync(envelope.output);
  // Only a refinement can fail here: the worker has checked all that a JSON Schema can say.
  if (parsed?.error) {
    return {
      status: 'failed',
      ...envelope,
      error: turnError('CheckFailed', `The answer breaks the schema: ${describeIssues(parsed.error)}`),
    };
  }
  return { status: 'completed', ...envelope, error: null, output: parsed ? parsed.data : (envelope.output as Output) };
}

type ApprovalAnswer = Omit<Decision, 'approvalId' | 'decision'>;

export class TurnHandle<Output = unknown> {
  readonly id: string;
  readonly #gateway: Gateway;
  readonly #schema: z.ZodType<Output> | undefined;

  constructor(gateway: Gateway, id: string, schema?: z.ZodType<Output>) {
    this.#gateway = gateway;
    this.id = id;
    this.#schema = schema;
  }

  /** From the first event, or from after a `seq`, up to the envelope. */
  events(options: FollowOptions = {}): AsyncGenerator<TurnEvent> {
    const { after = 0 } = options;
    if (!Number.isSafeInteger(after) || after < 0) throw new UsageError('after: must be the seq of an event, or 0.');
    return this.#gateway.events(this.id, options);
  }

  status(): Promise<TurnSummary> {
    return getTurn(this.#gateway, this.id);
  }

  /** Waits for the turn's end. */
  async result(options: Omit<FollowOptions, 'after'> = {}): Promise<TurnResult<Output>> {
    const after = Math.max(0, (await this.status()).lastSeq - 1);
    for await (const event of this.events({ ...options, after }))
      if (isEnvelope(event)) return resultOf(event, this.#schema);
    throw noSuchTurn(this.id);
  }

  /** The summary, the prompt and every event so far, without waiting for the end. */
  record(): Promise<TurnRecord> {
    return this.#gateway.record(this.id);
  }

  /** The thread's whole change up to this turn, or only the turn's. Do not apply one that is `truncated`. */
  diff(options: { turnOnly?: boolean } = {}): Promise<Patch> {
    return this.#gateway.diff(this.id, options);
  }

  /** Adds a message before the next sampling. Once this resolves, the turn cannot succeed without the model reading it. */
  async steer(text: string): Promise<void> {
    const flaw = flawOfSteering(text);
    if (flaw) throw new UsageError(flaw);
    await this.#gateway.steer(this.id, text);
  }

  /** Answers an `ApprovalRequested` event. An unknown or settled one is refused. */
  approve(approvalId: string, answer: ApprovalAnswer = {}): Promise<void> {
    return this.#gateway.decide(this.id, { by: 'the client', ...answer, approvalId, decision: 'approve' });
  }

  deny(approvalId: string, answer: ApprovalAnswer = {}): Promise<void> {
    return this.#gateway.decide(this.id, { by: 'the client', ...answer, approvalId, decision: 'deny' });
  }

  /** Pushes a finished turn's change, with no model call, and waits for that. A failure is the result's `error`. */
  async deliver(options: DeliverOptions = {}): Promise<DeliveryStatus> {
    const { deliveries } = this.#gateway;
    return awaitDelivery(deliveries, await deliveries.request(this.id, options));
  }

  /** Has the thread's pull request followed until it is merged. `watchStatus` says how that goes. */
  watch(options: WatchOptions = {}): Promise<WatchSummary> {
    return this.#gateway.deliveries.watch(this.id, options);
  }

  watchStatus(): Promise<WatchSummary> {
    return this.#gateway.deliveries.watchOf(this.id);
  }

  /** Asks the turn to stop. `result` says when it has. */
  abort(): Promise<void> {
    return this.#gateway.abort(this.id);
  }
}
