import { html } from 'hono/html';
import { useEffect, useState } from 'preact/hooks';
import type { Timeline } from '../../client/report/timeline.ts';
import { isNotable, overviewMarkup, stepsMarkup } from '../../client/report/waterfall.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { turnLink } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { SharedMarkup } from '../ui/shared-markup.tsx';
import { Empty } from '../ui/states.tsx';

export function Waterfall({ turn, timeline, step }: { turn: TurnSummary; timeline: Timeline; step: number }) {
  const [hidesRoutine, setHidesRoutine] = useState(false);
  useEffect(() => {
    document.getElementById(`step-${step}`)?.scrollIntoView({ block: 'center' });
  }, [step]);
  if (timeline.steps.length === 0) return <Empty>The turn has taken no step.</Empty>;
  const steps = hidesRoutine ? timeline.steps.filter(isNotable) : timeline.steps;
  const linkTo = (number: number) => turnLink(turn.turnId, { tab: 'timeline', step: String(number) });
  return (
    <div class="card waterfall">
      <SharedMarkup class="overview" markup={overviewMarkup(timeline)} />
      <label class="check">
        <input type="checkbox" onChange={(event) => setHidesRoutine(event.currentTarget.checked)} /> Hide routine steps
      </label>
      <Paged
        items={steps}
        noun="steps"
        start={Math.max(
          0,
          steps.findIndex(({ number }) => number === step),
        )}
      >
        {(page) => (
          <SharedMarkup
            key={page[0]?.number}
            markup={html`<ol>
              ${stepsMarkup({ ...timeline, steps: page }, linkTo)}
            </ol>`}
          />
        )}
      </Paged>
    </div>
  );
}
