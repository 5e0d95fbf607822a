// Beside a turn: where it ran, what it cost, and the rest of its thread.

import { visible } from '../../client/report/markup.ts';
import type { Timeline } from '../../client/report/timeline.ts';
import { describeRetries, describeSetting, describeUsage } from '../../client/report/words.ts';
import type { DeliveryStatus } from '../../protocol/delivery.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { turnPath } from '../api/http.ts';
import { useResource } from '../api/resource.ts';
import { turnLink, turnsLink, withQuery } from '../route.ts';
import { TurnStatus } from '../turns/rows.tsx';
import { DescriptionList } from '../ui/parts.tsx';

const THREAD_TURNS = 20;

export function Details({ turn, timeline }: { turn: TurnSummary; timeline: Timeline }) {
  const { turnId, threadId, parentTurnId, status } = turn;
  const slowly = { everyMs: 5000, revision: status };
  const { data: thread = [] } = useResource<TurnSummary[]>(
    withQuery('turns', { threadId, limit: THREAD_TURNS }),
    slowly,
  );
  const { data: delivery } = useResource<DeliveryStatus>(turnPath(turnId, '/delivery'), slowly);
  const { Thread, Started, ...setting } = describeSetting(turn, timeline);
  return (
    <aside>
      <section class="card" aria-label="Details">
        <DescriptionList
          rows={{
            ...setting,
            Parent: parentTurnId && <a href={turnLink(parentTurnId)}>{visible(parentTurnId)}</a>,
            Delivery: delivery?.pending ? 'In progress' : delivery?.error?.message,
            Team: turn.team,
            Tokens: describeUsage({ ...turn.usage, costUsd: undefined }),
            Retries: describeRetries(timeline).map((line) => <div>{line}</div>),
          }}
        />
      </section>
      <section class="card" aria-labelledby="thread">
        <h2 id="thread">Thread</h2>
        <ol class="thread">
          {thread.toReversed().map((other) => (
            <li key={other.turnId}>
              <TurnStatus turn={other} />
              <a href={turnLink(other.turnId)} aria-current={other.turnId === turnId && 'page'}>
                {visible(other.title)}
              </a>
            </li>
          ))}
        </ol>
        {thread.length === THREAD_TURNS && <a href={turnsLink({ q: threadId })}>All of its turns</a>}
      </section>
    </aside>
  );
}
