import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../protocol/events.ts';
import type { Session } from './session.ts';

const TAKE_OVER_POLL_MS = 500;

interface Following {
  onEvent?: (event: TurnEvent) => void;
  /** In local mode, work on the turn whenever no other command does. */
  serve: boolean;
  signal?: AbortSignal;
}

/** Follows a turn to its envelope. */
export async function followTurn(
  session: Session,
  id: string,
  { onEvent, serve, signal }: Following,
): Promise<Envelope> {
  const { gateway, view, local } = session;
  const over = new AbortController();

  async function takeOver(): Promise<void> {
    while (!over.signal.aborted && (await gateway.find(id))?.status === 'running' && !(await local.serve(id))) {
      await sleep(TAKE_OVER_POLL_MS, undefined, { signal: over.signal }).catch(() => {});
    }
  }

  const serving = serve ? takeOver().catch((error: unknown) => over.abort(error)) : undefined;
  try {
    const stop = AbortSignal.any(signal ? [signal, over.signal] : [over.signal]);
    for await (const event of gateway.events(id, { signal: stop, onStalled: (message) => view.notice(message) })) {
      onEvent?.(event);
      if (isEnvelope(event)) return event;
    }
    throw new UsageError(`Turn ${id} was removed.`, 'notFound');
  } finally {
    over.abort();
    await serving;
  }
}
