import { describeCounts } from '../../client/report/batch-groups.ts';
import type { Counts } from '../../protocol/batch.ts';

const order = ['completed', 'failed', 'aborted', 'skipped', 'running', 'waiting'] as const;

export function Progress({ counts }: { counts: Counts }) {
  const total = order.reduce((sum, status) => sum + counts[status], 0) || 1;
  let x = 0;
  return (
    <svg class="progress" role="img" aria-label={describeCounts(counts)}>
      {order.map((status) => {
        const width = (100 * counts[status]) / total;
        x += width;
        return <rect class={status} x={`${x - width}%`} width={`${width}%`} height="100%" />;
      })}
    </svg>
  );
}
