// What a submitter can do to a turn.

import { useState } from 'preact/hooks';
import type { DeliveryStatus } from '../../protocol/delivery.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { post, RequestError, turnPath } from '../api/http.ts';
import { useStart } from '../turns/start.tsx';
import { Action, DeliveryFields, deliveryOf, Form, TextArea, type Values } from '../ui/forms.tsx';

export function TurnActions({ turn: { turnId, threadId, status, error, changedFiles } }: { turn: TurnSummary }) {
  const start = useStart();
  // A later turn also delivers what its thread changed before it.
  const mayHaveChange = Boolean(changedFiles?.length) || threadId !== turnId;
  async function deliver(values: Values) {
    const outcome = await post<DeliveryStatus>(turnPath(turnId, '/deliver'), deliveryOf(values));
    if (outcome.error) throw new RequestError(outcome.error.message, 200);
    if (!outcome.pending && !outcome.delivery) throw new RequestError('There is no change to deliver.', 200);
  }
  return (
    <div class="buttons">
      {status === 'running' ? (
        <Action
          key="abort"
          label="Abort"
          title="Abort this turn?"
          confirm="Abort turn"
          tone="danger"
          onSubmit={() => post(turnPath(turnId, '/abort'))}
        >
          <p>Its commands are stopped. Its changes stay, and it can be resumed.</p>
        </Action>
      ) : (
        <Action
          key="resume"
          label="Resume"
          title="Resume this thread"
          confirm="Resume thread"
          onSubmit={({ prompt }) => start({ resume: turnId, prompt })}
        >
          {error?.code === 'Fatal' && <p class="warn">Look at the workspace first: work may be half done.</p>}
          <TextArea
            label="Prompt"
            name="prompt"
            hint="Leave it empty to go on where the turn stopped"
            required={status === 'completed'}
          />
        </Action>
      )}
      {status === 'completed' && mayHaveChange && (
        <Action label="Deliver" title="Push this change" confirm="Push" tone="primary" onSubmit={deliver}>
          <DeliveryFields />
        </Action>
      )}
    </div>
  );
}

export function Steer({ turn }: { turn: TurnSummary }) {
  const [sentAtStep, setSentAtStep] = useState<number>();
  async function steer({ text }: Values) {
    await post(turnPath(turn.turnId, '/steer'), { text });
    setSentAtStep(turn.step);
  }
  return (
    <Form onSubmit={steer}>
      <div class="inline">
        <input name="text" aria-label="Message to the model" placeholder="Tell the model something" required />
        <button>Steer</button>
      </div>
      <p class="dim" role="status">
        {sentAtStep === turn.step && 'Sent. The model gets it before its next step.'}
      </p>
    </Form>
  );
}
