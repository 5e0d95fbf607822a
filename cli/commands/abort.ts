import { getTurn } from '../../client/gateway.ts';
import type { Envelope } from '../../protocol/events.ts';
import { followTurn } from '../follow.ts';
import { withSession, type CommonFlags, type Session } from '../session.ts';

export function abort(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const envelope = await abortTurn(session, id);
    session.view.notice(envelope.type === 'TurnAborted' ? `Turn ${id} is aborted.` : `Turn ${id} had already ended.`);
    return 0;
  });
}

/** Nothing is sampled or run after the abort, so serving the turn only closes it. */
export async function abortTurn(session: Session, id: string): Promise<Envelope> {
  await session.gateway.abort(id);
  return followTurn(session, await getTurn(session.gateway, id), { serve: true });
}
