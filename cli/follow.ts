import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../protocol/events.ts';
import type { TurnSummary } from '../protocol/operations.ts';
import { pawlCommand } from '../protocol/text.ts';
import type { LocalMode } from '../workers/local/mode.ts';
import { localModeOf, type Session } from './session.ts';

const TAKE_OVER_POLL_MS = 500;
const LEFT_OPEN_POLL_MS = 1000;

interface Following {
  onEvent?: (event: TurnEvent) => void;
  /** In local mode, work on the turn whenever no other command does. */
  serve: boolean;
  signal?: AbortSignal;
}

/** Follows a turn to its envelope. */
export async function followTurn(
  session: Session,
  turn: TurnSummary,
  { onEvent, serve, signal }: Following,
): Promise<Envelope> {
  const { gateway, view } = session;
  const id = turn.turnId;
  const over = new AbortController();

  async function takeOver(local: LocalMode): Promise<void> {
    while (!over.signal.aborted && (await gateway.find(id))?.status === 'running' && !(await local.serve(id))) {
      await sleep(TAKE_OVER_POLL_MS, undefined, { signal: over.signal }).catch(() => {});
    }
  }

  /** No event says that the command behind a turn was killed. */
  async function reportIfLeftOpen(local: LocalMode): Promise<void> {
    for (let wasServed = true; ;) {
      await sleep(LEFT_OPEN_POLL_MS, undefined, { signal: over.signal });
      const isServed = local.isServed(id);
      if (!wasServed && !isServed) break;
      wasServed = isServed;
    }
    view.notice(`No command is working on turn ${id} any more. To continue it: ${pawlCommand('attach', id)}`);
  }

  const local = localModeOf(session, turn);
  const serving =
    local && (serve ? takeOver(local) : reportIfLeftOpen(local)).catch((error: unknown) => over.abort(error));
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
