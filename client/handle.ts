import { UsageError, type TurnError } from '../protocol/errors.ts';
import { isEnvelope, type Envelope, type EventOf, type TurnEvent } from '../protocol/events.ts';
import type { TurnSummary } from '../protocol/status.ts';
import { getTurn, noSuchTurn, type FollowOptions, type Gateway } from './gateway.ts';

/** A turn's envelope, tagged by how it ended. A failed turn is a value, not an exception. */
export type TurnResult =
  | ({ status: 'completed'; error: null } & EventOf<'TurnComplete'>)
  | ({ status: 'failed'; error: TurnError } & EventOf<'TurnComplete'>)
  | ({ status: 'aborted' } & EventOf<'TurnAborted'>);

function resultOf(envelope: Envelope): TurnResult {
  if (envelope.type === 'TurnAborted') return { status: 'aborted', ...envelope };
  const { error } = envelope;
  return error ? { status: 'failed', ...envelope, error } : { status: 'completed', ...envelope, error };
}

export class TurnHandle {
  readonly id: string;
  readonly #gateway: Gateway;

  constructor(gateway: Gateway, id: string) {
    this.#gateway = gateway;
    this.id = id;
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
  async result(options: Omit<FollowOptions, 'after'> = {}): Promise<TurnResult> {
    const after = Math.max(0, (await this.status()).lastSeq - 1);
    for await (const event of this.events({ ...options, after })) if (isEnvelope(event)) return resultOf(event);
    throw noSuchTurn(this.id);
  }

  /** Asks the turn to stop. `result` says when it has. */
  abort(): Promise<void> {
    return this.#gateway.abort(this.id);
  }
}
