import { visible } from '../../client/report/markup.ts';
import type { Fleet } from '../../protocol/fleet.ts';
import { useResource } from '../api/resource.ts';
import { has, useMe } from '../caller.ts';
import { useTitle, withQuery, type Route } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { Status, Tabs } from '../ui/parts.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Spend } from './spend.tsx';
import { GivenUpWebhooks } from './webhooks.tsx';

const periods = { 7: '7 days', 30: '30 days', 90: '90 days' };

export function FleetPage({ query }: Pick<Route, 'query'>) {
  const days = query.days && Object.hasOwn(periods, query.days) ? query.days : '30';
  const by = query.by === 'model' ? 'model' : 'team';
  const fleet = useResource<Fleet>(`fleet?days=${days}`, { everyMs: 5000 });
  const me = useMe();
  useTitle('Fleet');
  return (
    <>
      <div class="heading">
        <h1>Fleet</h1>
      </div>
      <Loaded resource={fleet}>
        {({ hosts, queue, spend }) => (
          <>
            <div class="columns">
              <section>
                <h2>Hosts</h2>
                <Hosts hosts={hosts} />
              </section>
              <section>
                <h2>Queue</h2>
                <Queue queue={queue} />
              </section>
            </div>
            <section>
              <h2>Spend</h2>
              <div class="filters">
                <Tabs
                  label="Group"
                  tabs={{ team: 'By team', model: 'By model' }}
                  current={by}
                  linkTo={(to) => withQuery('#/fleet', { days, by: to })}
                />
                <Tabs
                  label="Period"
                  tabs={periods}
                  current={days}
                  linkTo={(to) => withQuery('#/fleet', { days: to, by })}
                />
              </div>
              <Spend spend={spend} days={Number(days)} by={by} />
            </section>
            {has(me, 'admin') && !me.team && <GivenUpWebhooks />}
          </>
        )}
      </Loaded>
    </>
  );
}

function Hosts({ hosts }: Pick<Fleet, 'hosts'>) {
  if (hosts.length === 0)
    return (
      <Empty>
        No worker has joined. Start one with <span class="code">pawl worker</span>.
      </Empty>
    );
  return (
    <Paged items={hosts} noun="hosts" size={20}>
      {(page) => (
        <ul class="card list">
          {page.map(({ name, taskQueue, isAlive, slots, slotsInUse }) => (
            <li>
              <Status status={isAlive ? 'completed' : 'skipped'} label={isAlive ? 'alive' : 'gone'} />
              <div class="subject">
                <span>{visible(name)}</span>
                <small>task queue {visible(taskQueue)}</small>
              </div>
              <div class="figures">
                <span>
                  {slotsInUse}
                  {slots !== null && ` of ${slots}`} slots in use
                </span>
                {slots !== null && <progress aria-label="Slots in use" value={slotsInUse} max={slots} />}
              </div>
            </li>
          ))}
        </ul>
      )}
    </Paged>
  );
}

function Queue({ queue }: Pick<Fleet, 'queue'>) {
  if (queue.length === 0) return <Empty>No turn is waiting.</Empty>;
  return (
    <div class="card padded">
      <table>
        <thead>
          <tr>
            <th>Task queue</th>
            <th>Waiting on</th>
            <th>Turns</th>
          </tr>
        </thead>
        <tbody>
          {queue.map(({ taskQueue, waitingOn, count }) => (
            <tr>
              <td>{visible(taskQueue)}</td>
              <td>{waitingOn}</td>
              <td>{count}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
