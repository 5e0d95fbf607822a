import { useMemo } from 'preact/hooks';
import { diffMarkup } from '../../client/report/diff.ts';
import type { Timeline } from '../../client/report/timeline.ts';
import { SharedMarkup } from '../ui/shared-markup.tsx';
import { Empty } from '../ui/states.tsx';

export function Changes({ timeline: { envelope, diff } }: { timeline: Timeline }) {
  const markup = useMemo(() => diffMarkup(diff), [diff]);
  return envelope ? <SharedMarkup markup={markup} /> : <Empty>The diff is recorded when the turn ends.</Empty>;
}
