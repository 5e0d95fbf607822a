import { visible } from '../../client/report/markup.ts';
import { describeInput } from '../../client/report/waterfall.ts';
import { describeGrant } from '../../client/report/words.ts';
import type { ApprovalRequest } from '../../protocol/approvals.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { post, turnPath } from '../api/http.ts';
import { has, useMe } from '../caller.ts';
import { Checkbox, Form, type Values } from '../ui/forms.tsx';
import { DescriptionList, Output, Prose, Time } from '../ui/parts.tsx';

interface ApprovalProps {
  turn: TurnSummary;
  request: ApprovalRequest;
  /** What the call has printed, if the sandbox denied a first attempt. */
  output: string | undefined;
}

export function Approval({ turn, request, output }: ApprovalProps) {
  const { approvalId, tool, input, reason, grant, reviewer, expiresAt } = request;
  const me = useMe();
  const isOwn = me.name !== null && turn.by === me.name && !has(me, 'admin');
  const decide = ({ decision, reason, forThread }: Values) =>
    post(turnPath(turn.turnId, '/decide'), { approvalId, decision, reason, forThread: Boolean(forThread) });
  return (
    <section class="card callout aborted" aria-label={`Approval ${approvalId}`}>
      <h2>
        Run {tool === 'exec_command' ? 'this command' : visible(tool)}
        {grant.type !== 'run' && ` ${visible(describeGrant(grant))}`}?
      </h2>
      <DescriptionList
        rows={{
          // Nothing is cut or stripped from what is being approved.
          Call: <pre tabIndex={0}>{visible(describeInput(input))}</pre>,
          Reason: <Prose text={reason} />,
          'First attempt': output && <Output text={output} />,
          Expires: <Time at={expiresAt} />,
        }}
      />
      {reviewer === 'guardian' ? (
        <p class="dim">The guardian is deciding.</p>
      ) : !has(me, 'approver') ? (
        <p class="dim">Waiting for someone with the approver role.</p>
      ) : isOwn ? (
        <p class="dim">You started this turn, so someone else has to answer.</p>
      ) : (
        <Form onSubmit={decide}>
          <div class="inline">
            {/* Not an input, in which Enter would press Approve. */}
            <textarea
              name="reason"
              rows={1}
              maxLength={2000}
              aria-label="Your reason"
              placeholder="Your reason (optional)"
            />
            <Checkbox label="Same answer if the thread asks this again" name="forThread" />
            <div class="buttons">
              <button class="danger" name="decision" value="deny">
                Deny
              </button>
              <button class="primary" name="decision" value="approve">
                Approve
              </button>
            </div>
          </div>
        </Form>
      )}
    </section>
  );
}
