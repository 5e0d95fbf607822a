import { visible } from '../../client/report/markup.ts';
import { counted } from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { describeWorkspace } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { turnLink } from '../route.ts';
import { costOf, Status, Time } from '../ui/parts.tsx';

export function TurnStatus({ turn: { status, waitingOn, error } }: { turn: TurnSummary }) {
  if (waitingOn === 'approval') return <Status status="aborted" label="approval" />;
  if (waitingOn === 'worker' || waitingOn === 'host') return <Status status="waiting" label="queued" />;
  return <Status status={status} label={error?.code === 'Fatal' ? 'Fatal' : status} />;
}

export const durationOf = ({ status, since, createdAt }: TurnSummary) =>
  formatDuration(Math.max(0, (status === 'running' ? Date.now() : Date.parse(since)) - Date.parse(createdAt)));

function noteOf({ approvals: [approval], error, waitingOn }: TurnSummary): string | null {
  if (approval) return `Asks to run: ${approval.summary}`;
  if (error?.lost) return `Lost: ${error.lost.tool} ${error.lost.summary}`;
  return error ? `${error.code}: ${error.message}` : waitingOn && `Waiting on: ${waitingOn}`;
}

export function TurnRow({ turn }: { turn: TurnSummary }) {
  const { turnId, title, by, team, parentTurnId, workspace, usage, step, createdAt } = turn;
  const about = [turnId, parentTurnId && 'sub-agent', by, team, noteOf(turn) ?? describeWorkspace(workspace)];
  return (
    <li>
      <TurnStatus turn={turn} />
      <div class="subject">
        <a href={turnLink(turnId)}>{visible(title)}</a>
        <small>{visible(about.filter(Boolean).join(' · '))}</small>
      </div>
      <div class="figures">
        <Time at={createdAt} />
        <small>{[counted(step, 'step'), durationOf(turn), costOf(usage.costUsd)].filter(Boolean).join(' · ')}</small>
      </div>
    </li>
  );
}
