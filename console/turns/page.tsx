import { useEffect, useState } from 'preact/hooks';
import type { TurnSummary } from '../../protocol/operations.ts';
import { useResource } from '../api/resource.ts';
import { has, useMe } from '../caller.ts';
import { go, turnsLink, useTitle, withQuery, type Route } from '../route.ts';
import { Tabs } from '../ui/parts.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Attention, needs } from './attention.tsx';
import { TurnRow } from './rows.tsx';
import { StartTurn } from './start.tsx';

const PAGE = 50;

const tabs = {
  '': 'All',
  running: 'Running',
  approvals: 'Approvals',
  fatal: 'Fatal',
  failed: 'Failed',
  completed: 'Completed',
  aborted: 'Aborted',
};

/** Words with `=` are labels, and any other word is a thread's id. */
function filterOf({ show, q = '', before }: Route['query']) {
  const words = q.split(/\s+/).filter(Boolean);
  const labels = words.flatMap((word) => (word.includes('=') ? [word.split(/=(.*)/, 2)] : []));
  return {
    ...(show === 'approvals' || show === 'fatal' ? needs[show] : { status: show }),
    threadId: words.find((word) => !word.includes('=')),
    labels: labels.length > 0 ? JSON.stringify(Object.fromEntries(labels)) : undefined,
    before,
  };
}

export function TurnsPage({ query }: Pick<Route, 'query'>) {
  const { show = '', q = '', before } = query;
  // One more than a page tells whether there is another.
  const turns = useResource<TurnSummary[]>(withQuery('turns', { ...filterOf(query), limit: PAGE + 1 }));
  const isFiltered = Boolean(show || q || before);
  useTitle('Turns');
  return (
    <>
      <div class="heading">
        <h1>Turns</h1>
        {has(useMe(), 'submitter') && <StartTurn />}
      </div>
      {!isFiltered && <Attention />}
      <section aria-label="All turns">
        <div class="filters">
          <Tabs label="Status" tabs={tabs} current={show} linkTo={(tab) => turnsLink({ show: tab, q })} />
          <Search q={q} onSearch={(text) => go(turnsLink({ show, q: text }))} />
        </div>
        <Loaded resource={turns}>
          {(list) =>
            list.length === 0 ? (
              <Empty>{isFiltered ? 'No turn matches.' : 'No turns yet. They appear here as they start.'}</Empty>
            ) : (
              <ul class="card list">
                {list.slice(0, PAGE).map((turn) => (
                  <TurnRow key={turn.turnId} turn={turn} />
                ))}
              </ul>
            )
          }
        </Loaded>
        <p class="links">
          {before && (
            <a href={turnsLink({ show, q })} onClick={() => scrollTo(0, 0)}>
              Newest
            </a>
          )}
          {turns.data?.[PAGE] && (
            <a href={turnsLink({ show, q, before: turns.data[PAGE - 1]?.turnId })} onClick={() => scrollTo(0, 0)}>
              Older
            </a>
          )}
        </p>
      </section>
    </>
  );
}

function Search({ q, onSearch }: { q: string; onSearch: (text: string) => void }) {
  const [text, setText] = useState(q);
  useEffect(() => setText(q), [q]);
  return (
    <form role="search" onSubmit={(event) => (event.preventDefault(), onSearch(text.trim()))}>
      <input
        type="search"
        aria-label="Filter"
        placeholder="label=value, or a thread's id"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
    </form>
  );
}
