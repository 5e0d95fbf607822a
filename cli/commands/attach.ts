import { exitCodeOfEnvelope } from '../../protocol/events.ts';
import { followTurn } from '../follow.ts';
import { withSession, type CommonFlags } from '../session.ts';
import { setUpUnlessStopped, stopSignal } from '../terminal.ts';

export function attach(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const { gateway, view, local } = session;
    const detached = stopSignal();

    // Attaching to a turn that was left open asks for it to go on. Watching a live one never does.
    const turn = await gateway.find(id);
    const serve = turn?.status === 'running' && !local.isServed(id);
    if (serve) {
      if (!(await setUpUnlessStopped(() => local.prepareFor(turn.options)))) return 130;
      view.notice(`Turn ${id} was left open by a command that was killed. Continuing it.`);
    }
    try {
      return exitCodeOfEnvelope(
        await followTurn(session, id, { serve, signal: detached, onEvent: (event) => view.event(event) }),
      );
    } catch (error) {
      if (!detached.aborted) throw error;
      view.notice(`Detached. To follow the turn again: pawl attach ${id}`);
      return 130;
    }
  });
}
