import { visible } from '../../client/report/markup.ts';
import { counted } from '../../client/report/words.ts';
import type { GivenUp } from '../../protocol/webhooks.ts';
import { useResource } from '../api/resource.ts';
import { batchLink, turnLink } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { Status, Time } from '../ui/parts.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const Row = ({ webhook: { host, type, turnId, batchId, attempts, at, error } }: { webhook: GivenUp }) => (
  <li>
    <Status status="failed" label="given up" />
    <div class="subject">
      <a href={turnId ? turnLink(turnId) : batchLink(batchId ?? '')}>{visible(`${type} of ${turnId ?? batchId}`)}</a>
      <small>{visible(`${host}: ${error}`)}</small>
    </div>
    <div class="figures">
      <Time at={at} />
      <small>{counted(attempts, 'attempt')}</small>
    </div>
  </li>
);

export function GivenUpWebhooks() {
  const webhooks = useResource<GivenUp[]>('webhooks/given-up', { everyMs: 15_000 });
  return (
    <section aria-labelledby="webhooks">
      <h2 id="webhooks">Webhooks given up</h2>
      <Loaded resource={webhooks}>
        {(list) =>
          list.length === 0 ? (
            <Empty>No webhook was given up.</Empty>
          ) : (
            <Paged items={list} noun="webhooks" size={20}>
              {(page) => (
                <ul class="card list">
                  {page.map((webhook) => (
                    <Row webhook={webhook} />
                  ))}
                </ul>
              )}
            </Paged>
          )
        }
      </Loaded>
    </section>
  );
}
