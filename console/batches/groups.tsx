// A batch's failures by cause, and its changes by diff, so that each is read once.

import { failureOf, groupDiffs, groupFailures } from '../../client/report/batch-groups.ts';
import { diffMarkup, type Diff } from '../../client/report/diff.ts';
import { counted } from '../../client/report/words.ts';
import type { BatchReport, ItemReport } from '../../protocol/batch.ts';
import { gapsFromHeaders } from '../../protocol/diffs.ts';
import { turnPath } from '../api/http.ts';
import { useResource } from '../api/resource.ts';
import { has, useMe } from '../caller.ts';
import { Paged } from '../ui/paged.tsx';
import { Prose } from '../ui/parts.tsx';
import { SharedMarkup } from '../ui/shared-markup.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Deliver } from './actions.tsx';
import { Items } from './items.tsx';

const GROUPS = 5;
const MEMBERS = 5;

export function Failures({ items }: { items: ItemReport[] }) {
  const groups = groupFailures(items);
  if (groups.length === 0) return <Empty>Nothing has failed.</Empty>;
  return (
    <Paged items={groups} noun="causes" size={GROUPS}>
      {(page) =>
        page.map((group) => {
          const failure = group[0] && failureOf(group[0]);
          return (
            <section class="card callout failed">
              <h2>
                {failure?.code}: {counted(group.length, 'item')}
              </h2>
              <Prose text={failure?.message ?? ''} />
              <Items items={group} size={MEMBERS} />
            </section>
          );
        })
      }
    </Paged>
  );
}

export function Diffs({ report: { batchId, status, items } }: { report: BatchReport }) {
  const mayDeliver = has(useMe(), 'submitter') && status !== 'running';
  const groups = groupDiffs(items);
  if (groups.length === 0) return <Empty>No item has succeeded with a change.</Empty>;
  return (
    <Paged items={groups} noun="diffs" size={GROUPS}>
      {(page) =>
        page.map((group) => (
          <section key={group[0]?.diffId} class="card">
            <div class="heading">
              <h2>This change in {counted(group.length, 'item')}</h2>
              {mayDeliver && <Deliver batchId={batchId} items={group} />}
            </div>
            {group[0]?.turnId && <ThreadDiff turnId={group[0].turnId} />}
            <Items items={group} size={MEMBERS} />
          </section>
        ))
      }
    </Paged>
  );
}

async function readDiff(response: Response): Promise<Diff> {
  const headers = Object.fromEntries(response.headers);
  return {
    diff: await response.text(),
    truncated: headers['pawl-truncated'] === 'true',
    stale: headers['pawl-stale'] === 'true',
    ...gapsFromHeaders(headers),
  };
}

function ThreadDiff({ turnId }: { turnId: string }) {
  const diff = useResource(turnPath(turnId, '/diff'), { everyMs: Infinity, read: readDiff });
  return <Loaded resource={diff}>{(data) => <SharedMarkup markup={diffMarkup(data)} />}</Loaded>;
}
