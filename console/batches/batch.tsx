import { describeCounts, failureOf } from '../../client/report/batch-groups.ts';
import { visible } from '../../client/report/markup.ts';
import type { BatchReport, BatchSummary } from '../../protocol/batch.ts';
import { batchPath } from '../api/http.ts';
import { useResource } from '../api/resource.ts';
import { has, useMe } from '../caller.ts';
import { batchLink, useTitle, type Route } from '../route.ts';
import { costOf, Status, Tabs, TemporalLink, Time } from '../ui/parts.tsx';
import { Loaded } from '../ui/states.tsx';
import { BatchActions } from './actions.tsx';
import { Diffs, Failures } from './groups.tsx';
import { Items } from './items.tsx';
import { Progress } from './progress.tsx';

export function BatchPage({ id, query }: Pick<Route, 'id' | 'query'>) {
  const summary = useResource<BatchSummary>(batchPath(id, '/summary'));
  useTitle(id);
  return (
    <Loaded resource={summary} back={<a href="#/batches">All batches</a>}>
      {(batch) => <Batch batch={batch} tab={query.tab} />}
    </Loaded>
  );
}

function Batch({ batch, tab }: { batch: BatchSummary; tab?: string }) {
  const { batchId, title, status, counts, costUsd, tripped, createdAt } = batch;
  // The items can be megabytes, so they follow the summary's changes.
  const revision = JSON.stringify([status, counts, batch.firstSeq]);
  const report = useResource<BatchReport>(batchPath(batchId), { everyMs: 15_000, revision });
  const pulls = Object.entries(report.data?.pullRequests ?? {}).flatMap(([state, count]) =>
    count ? `${count} ${state}` : [],
  );
  return (
    <>
      <div class="heading">
        <div>
          <h1>{visible(title)}</h1>
          <p class="byline">
            <Status status={status} />
            <span class="code">{visible(batchId)}</span>
            <span>
              started <Time at={createdAt} />
            </span>
            {costUsd !== null && <span>{costOf(costUsd)}</span>}
            <TemporalLink id={batchId} />
          </p>
        </div>
        {has(useMe(), 'submitter') && <BatchActions batch={batch} />}
      </div>
      <section class="card" aria-label="Progress">
        <Progress counts={counts} />
        <p>
          {describeCounts(counts)}
          {pulls.length > 0 && ` · pull requests: ${pulls.join(', ')}`}
        </p>
        {tripped && <p class="warn">{visible(tripped)}</p>}
      </section>
      <Loaded resource={report}>{(data) => <Views report={data} tab={tab} />}</Loaded>
    </>
  );
}

function Views({ report, tab }: { report: BatchReport; tab?: string }) {
  const { batchId, items } = report;
  const failed = items.filter(failureOf).length;
  const current = tab ?? (failed > 0 ? 'failures' : 'items');
  const tabs = { items: `Items (${items.length})`, failures: `Failures (${failed})`, diffs: 'Diffs' };
  return (
    <section>
      <Tabs label="Views" tabs={tabs} current={current} linkTo={(to) => batchLink(batchId, { tab: to })} />
      {current === 'failures' ? (
        <Failures items={items} />
      ) : current === 'diffs' ? (
        <Diffs report={report} />
      ) : (
        <Items items={items} />
      )}
    </section>
  );
}
