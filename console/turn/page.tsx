import { useMemo } from 'preact/hooks';
import { visible } from '../../client/report/markup.ts';
import { timelineOf } from '../../client/report/timeline.ts';
import type { TurnRecord, TurnSummary } from '../../protocol/operations.ts';
import { useFeed } from '../api/follow.ts';
import { turnPath } from '../api/http.ts';
import { useResource } from '../api/resource.ts';
import { has, useMe } from '../caller.ts';
import { turnLink, turnsLink, useTitle, type Route } from '../route.ts';
import { durationOf, TurnStatus } from '../turns/rows.tsx';
import { costOf, ExternalLink, Tabs, TemporalLink, Time } from '../ui/parts.tsx';
import { Loaded } from '../ui/states.tsx';
import { Steer, TurnActions } from './actions.tsx';
import { Approval } from './approval.tsx';
import { Changes } from './changes.tsx';
import { Conversation } from './conversation.tsx';
import { Details } from './details.tsx';
import { Failure } from './failure.tsx';
import { Waterfall } from './waterfall.tsx';

export function TurnPage({ id, query }: Pick<Route, 'id' | 'query'>) {
  const summary = useResource<TurnSummary>(turnPath(id), { everyMs: 1500 });
  useTitle(id);
  return (
    <Loaded resource={summary} back={<a href={turnsLink()}>All turns</a>}>
      {(turn) => <Turn turn={turn} query={query} />}
    </Loaded>
  );
}

interface TurnProps {
  turn: TurnSummary;
  query: Route['query'];
}

function Turn({ turn, query }: TurnProps) {
  const { turnId, status, by, createdAt, usage, delivery } = turn;
  // The stream keeps a running turn current. A finished one gains events only by a delivery.
  const revision = status === 'running' ? 0 : turn.lastSeq;
  const record = useResource<TurnRecord>(turnPath(turnId, '/record'), { everyMs: Infinity, revision });
  const maySubmit = has(useMe(), 'submitter') && !turn.parentTurnId;
  return (
    <>
      <div class="heading">
        <div>
          <h1>{visible(turn.title)}</h1>
          <p class="byline">
            <TurnStatus turn={turn} />
            <span class="code">{visible(turnId)}</span>
            <span>
              started <Time at={createdAt} />
              {by && ` by ${visible(by)}`}
            </span>
            <span>{[durationOf(turn), costOf(usage.costUsd)].filter(Boolean).join(' · ')}</span>
            <ExternalLink url={delivery?.url}>Pull request #{delivery?.number}</ExternalLink>
            <TemporalLink id={turnId} />
          </p>
        </div>
        {maySubmit && <TurnActions turn={turn} />}
      </div>
      <Loaded resource={record}>
        {(data) => <Body turn={turn} query={query} record={data} maySubmit={maySubmit} />}
      </Loaded>
    </>
  );
}

function Body({ turn, query, record, maySubmit }: TurnProps & { record: TurnRecord; maySubmit: boolean }) {
  const feed = useFeed(record);
  const { events } = feed;
  const timeline = useMemo(() => timelineOf({ ...record, turn, events }), [turn, events, events.length]);
  const { tab = 'conversation' } = query;
  const changed = turn.changedFiles?.length;
  const tabs = {
    conversation: 'Conversation',
    timeline: 'Timeline',
    changes: changed ? `Changes (${changed})` : 'Changes',
  };
  return (
    <>
      {turn.error && <Failure turn={turn} error={turn.error} />}
      {turn.approvals.map(({ approvalId }) => {
        const request = events
          .filter((event) => event.type === 'ApprovalRequested')
          .findLast((event) => event.approvalId === approvalId);
        // Only the event has the whole input, and nobody should approve a summary.
        return request && <Approval key={approvalId} turn={turn} request={request} output={request.deniedOutput} />;
      })}
      {feed.stalled && (
        <p class="card callout aborted" role="status">
          {visible(feed.stalled)}
        </p>
      )}
      <div class="columns">
        <section>
          <Tabs label="Views" tabs={tabs} current={tab} linkTo={(to) => turnLink(turn.turnId, { tab: to })} />
          {tab === 'timeline' ? (
            <Waterfall turn={turn} timeline={timeline} step={Number(query.step)} />
          ) : tab === 'changes' ? (
            <Changes timeline={timeline} />
          ) : (
            <>
              <Conversation turn={turn} prompt={record.prompt} timeline={timeline} feed={feed} />
              {maySubmit && turn.status === 'running' && <Steer turn={turn} />}
            </>
          )}
        </section>
        <Details turn={turn} timeline={timeline} />
      </div>
    </>
  );
}
