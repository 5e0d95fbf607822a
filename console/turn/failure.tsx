import { visible } from '../../client/report/markup.ts';
import { causeOf, counted, resumeAdvice, resumeCommand } from '../../client/report/words.ts';
import type { TurnError } from '../../protocol/errors.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { turnLink } from '../route.ts';
import { DescriptionList, Output, Prose, Time } from '../ui/parts.tsx';

export function Failure({ turn, error }: { turn: TurnSummary; error: TurnError }) {
  const { code, lost, httpStatus, requestId, retryAt } = error;
  const changed = turn.changedFiles?.length;
  return (
    <section class="card callout failed" aria-label="Failure">
      <h2>
        {code}
        {lost && ': a call was lost'}
      </h2>
      <DescriptionList
        rows={{
          Call: lost && <pre>{visible(`${lost.tool}: ${lost.summary}`)}</pre>,
          Cause: <Prose text={causeOf(error)} />,
          Host: lost?.host,
          'Last output': lost?.output && <Output text={lost.output} />,
          'HTTP status': httpStatus,
          Request: requestId,
          'Try again': retryAt && <Time at={retryAt} />,
          Changed: changed && <a href={turnLink(turn.turnId, { tab: 'changes' })}>{counted(changed, 'file')}</a>,
          'What to do': (
            <>
              <p>{resumeAdvice(turn)}</p>
              <pre class="command">{visible(resumeCommand(turn))}</pre>
            </>
          ),
        }}
      />
    </section>
  );
}
