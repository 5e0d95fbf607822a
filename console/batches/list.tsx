import { describeCounts } from '../../client/report/batch-groups.ts';
import { visible } from '../../client/report/markup.ts';
import type { BatchSummary } from '../../protocol/batch.ts';
import { useResource } from '../api/resource.ts';
import { batchLink, useTitle } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { costOf, Status, Time } from '../ui/parts.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Progress } from './progress.tsx';

export const BatchRow = ({
  batch: { batchId, title, status, counts, costUsd, createdAt },
}: {
  batch: BatchSummary;
}) => (
  <li>
    <Status status={status} />
    <div class="subject">
      <a href={batchLink(batchId)}>{visible(title)}</a>
      <small>
        {[`batch ${visible(batchId)}`, describeCounts(counts), costOf(costUsd)].filter(Boolean).join(' · ')}
      </small>
    </div>
    <div class="figures">
      <Time at={createdAt} />
      <Progress counts={counts} />
    </div>
  </li>
);

export function BatchList() {
  const batches = useResource<BatchSummary[]>('batches?limit=200', { everyMs: 4000 });
  useTitle('Batches');
  return (
    <>
      <div class="heading">
        <h1>Batches</h1>
      </div>
      <Loaded resource={batches}>
        {(list) =>
          list.length === 0 ? (
            <Empty>
              No batches yet. <span class="code">pawl batch</span> makes one change in many repositories.
            </Empty>
          ) : (
            <Paged items={list} noun="batches" size={50}>
              {(page) => (
                <ul class="card list">
                  {page.map((batch) => (
                    <BatchRow key={batch.batchId} batch={batch} />
                  ))}
                </ul>
              )}
            </Paged>
          )
        }
      </Loaded>
    </>
  );
}
