import { getTurn } from '../../client/gateway.ts';
import { exitCodeOfEnvelope } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { followTurn } from '../follow.ts';
import { localModeOf, withSession, type CommonFlags } from '../session.ts';
import { setUpUnlessStopped, stopSignal } from '../terminal.ts';

export function attach(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const { gateway, view } = session;
    const detached = stopSignal();

    // Attaching to a turn that was left open asks for it to go on. Watching a live one never does.
    const turn = await getTurn(gateway, id);
    const local = localModeOf(session, turn);
    const serve = turn.status === 'running' && local?.isServed(id) === false;
    if (serve) {
      if (!(await setUpUnlessStopped(() => local.prepareFor(turn.options)))) return 130;
      view.notice(`Turn ${id} was left open by a command that was killed. Continuing it.`);
    }
    try {
      return exitCodeOfEnvelope(
        await followTurn(session, turn, { serve, signal: detached, onEvent: (event) => view.event(event) }),
      );
    } catch (error) {
      if (!detached.aborted) throw error;
      view.notice(`Detached. To follow the turn again: ${pawlCommand('attach', id)}`);
      return 130;
    }
  });
}
