import type { Decision } from '../../protocol/approvals.ts';
import { userName } from '../approval-prompt.ts';
import { withSession } from '../session.ts';

type AnswerFlags = Pick<Decision, 'reason' | 'forThread' | 'by'>;

const answer = (decision: Decision['decision']) => (id: string, approvalId: string, flags: AnswerFlags) =>
  withSession({}, async ({ gateway, view }) => {
    await gateway.decide(id, { by: userName(), ...flags, approvalId, decision });
    view.notice(`Request ${approvalId} is ${decision === 'approve' ? 'approved' : 'denied'}.`);
    return 0;
  });

export const approve = answer('approve');
export const deny = answer('deny');
