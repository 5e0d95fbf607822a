import { failureOf } from '../../client/report/batch-groups.ts';
import { visible } from '../../client/report/markup.ts';
import { counted } from '../../client/report/words.ts';
import type { ItemReport } from '../../protocol/batch.ts';
import { turnLink } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { costOf, ExternalLink, Status } from '../ui/parts.tsx';

function Item({ item }: { item: ItemReport }) {
  const { name, turnId, status, changedFiles, costUsd, delivery, pullRequest } = item;
  const failure = failureOf(item);
  return (
    <li>
      <Status status={status} />
      <div class="subject">
        {turnId ? <a href={turnLink(turnId)}>{visible(name)}</a> : <span>{visible(name)}</span>}
        <small>
          {failure ? visible(`${failure.code}: ${failure.message}`) : `${counted(changedFiles.length, 'file')} changed`}
        </small>
      </div>
      <div class="figures">
        <ExternalLink url={delivery?.url}>
          #{delivery?.number} {pullRequest}
        </ExternalLink>
        <small>{[delivery && visible(delivery.branch), costOf(costUsd)].filter(Boolean).join(' · ')}</small>
      </div>
    </li>
  );
}

export const Items = ({ items, size }: { items: ItemReport[]; size?: number }) => (
  <Paged items={items} noun="items" size={size}>
    {(page) => (
      <ul class="card list">
        {page.map((item) => (
          <Item item={item} />
        ))}
      </ul>
    )}
  </Paged>
);
