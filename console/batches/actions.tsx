// What a submitter can do to a batch.

import { counted } from '../../client/report/words.ts';
import type { BatchSummary, ItemReport } from '../../protocol/batch.ts';
import { batchPath, post } from '../api/http.ts';
import { Action, Checkbox, DeliveryFields, deliveryOf, Field, type Values } from '../ui/forms.tsx';

export function BatchActions({ batch: { batchId, status, counts } }: { batch: BatchSummary }) {
  const retry = ({ fatal, model }: Values) => post(batchPath(batchId, '/retry'), { fatal: Boolean(fatal), model });
  const left = counts.failed + counts.aborted + counts.skipped;
  return (
    <div class="buttons">
      {status === 'running' && (
        <Action
          label="Abort"
          title="Abort this batch?"
          confirm="Abort batch"
          tone="danger"
          onSubmit={() => post(batchPath(batchId, '/abort'))}
        >
          <p>Its running turns are stopped, and the rest are skipped.</p>
        </Action>
      )}
      {status !== 'running' && left > 0 && (
        <Action label="Retry" title="Retry what did not succeed" confirm="Retry items" onSubmit={retry}>
          <p>{counted(left, 'item')} failed, stopped or never started.</p>
          <Field label="Model" name="model" hint="As before" />
          <Checkbox label="Also resume Fatal items, whose work may be half done" name="fatal" />
        </Action>
      )}
      {status !== 'running' && counts.completed > 0 && <Deliver batchId={batchId} />}
    </div>
  );
}

/** Without `items`, all that succeeded with a change. */
export function Deliver({ batchId, items }: { batchId: string; items?: ItemReport[] }) {
  const deliver = (values: Values) =>
    post(batchPath(batchId, '/deliver'), { ...deliveryOf(values), items: items?.map(({ turnId }) => turnId) });
  const what = items ? counted(items.length, 'item') : 'what succeeded';
  return (
    <Action
      label={`Deliver ${what}`}
      title={items ? `Push ${what}` : 'Push every change that succeeded'}
      confirm="Push"
      tone={items ? undefined : 'primary'}
      onSubmit={deliver}
    >
      <DeliveryFields />
    </Action>
  );
}
