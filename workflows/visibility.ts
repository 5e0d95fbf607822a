import { setCurrentDetails, upsertSearchAttributes } from '@temporalio/workflow';
import type { Envelope } from '../protocol/events.ts';
import { asCodeSpan } from '../protocol/text.ts';
import { searchAttributes, type Progress, type SearchValues, type WaitingOn } from '../protocol/workflow.ts';

/** What Temporal's UI and its search show of a turn. */
export class TurnVisibility {
  #title: string | undefined;
  #isSearchable = false;
  #shown: SearchValues = {};

  showThread(threadId: string): void {
    this.#isSearchable = true;
    this.index({ PawlThread: threadId, PawlStatus: 'running' });
  }

  /** The title is repeated here, since a client that is not pawl's gives the workflow no summary. */
  showPlan({ title, model }: { title: string; model: string }): void {
    this.#title = title;
    this.index({ PawlModel: model });
  }

  /** Costs no history: the UI asks the workflow for it. */
  showProgress(
    { step, tokens = 0 }: Progress,
    waitingOn: WaitingOn | null,
    approvals: Map<string, string>,
    retryAt?: string,
  ): void {
    const state = waitingOn ? `waiting on **${waitingOn}**${retryAt ? ` until ${retryAt}` : ''}` : 'ended';
    const lines = [
      ...(this.#title ? [asCodeSpan(this.#title)] : []),
      `Step ${waitingOn === 'model' ? step + 1 : step} · ${state} · ${tokens} tokens`,
      ...Array.from(approvals, ([id, summary]) => `Approval ${id}: ${asCodeSpan(summary)}`),
    ];
    setCurrentDetails(lines.join('\n\n'));
  }

  showEnd(envelope: Envelope): void {
    const code = envelope.type === 'TurnComplete' ? envelope.error?.code : undefined;
    const status = envelope.type === 'TurnAborted' ? 'aborted' : code ? 'failed' : 'completed';
    this.index({ PawlStatus: status, PawlErrorCode: code });
  }

  /** Each change is an event in history, so only changes are sent. */
  index(values: SearchValues): void {
    const changes = (Object.keys(values) as (keyof SearchValues)[])
      .filter((name) => values[name] !== this.#shown[name])
      .map((name) => ({ key: { name, type: searchAttributes[name] }, value: values[name] }));
    if (!this.#isSearchable || !changes.length) return;
    Object.assign(this.#shown, values);
    upsertSearchAttributes(changes as Parameters<typeof upsertSearchAttributes>[0]);
  }
}
