// The commands that act on a turn that has started: attach, steer, approve, deny and abort.

import { getTurn } from '../../client/gateway.ts';
import { TurnHandle } from '../../client/handle.ts';
import type { Decision } from '../../protocol/approvals.ts';
import { exitCodeOfEnvelope } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { userName } from '../approval-prompt.ts';
import { readPrompt } from '../request.ts';
import { abortTurn, followTurn, localModeOf, withSession, type CommonFlags } from '../session.ts';
import { setUpUnlessStopped, stopSignal } from '../terminal.ts';

export function attach(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const { gateway, view } = session;
    const detached = stopSignal();

    // Attaching to a turn that was left open asks for it to go on. Watching a live one never does.
    const turn = await getTurn(gateway, id);
    const local = localModeOf(session, turn);
    const serve = turn.status === 'running' && local?.isServed(turn.taskQueue) === false;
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

export async function steer(id: string, argument: string, flags: CommonFlags): Promise<number> {
  const text = await readPrompt(argument);
  return withSession(flags, async ({ gateway, view }) => {
    await new TurnHandle(gateway, id).steer(text);
    view.notice('The model will read the message before its next step.');
    return 0;
  });
}

type AnswerFlags = Pick<Decision, 'reason' | 'forThread' | 'by'>;

const answer = (decision: Decision['decision']) => (id: string, approvalId: string, flags: AnswerFlags) =>
  withSession({}, async ({ gateway, view }) => {
    await gateway.decide(id, { by: userName(), ...flags, approvalId, decision });
    view.notice(`Request ${approvalId} is ${decision === 'approve' ? 'approved' : 'denied'}.`);
    return 0;
  });

export const approve = answer('approve');
export const deny = answer('deny');

export function abort(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const envelope = await abortTurn(session, id);
    session.view.notice(envelope.type === 'TurnAborted' ? `Turn ${id} is aborted.` : `Turn ${id} had already ended.`);
    return 0;
  });
}
