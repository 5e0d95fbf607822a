import { basename } from 'node:path';
import { formatDuration } from '../../protocol/duration.ts';
import { formatCost, isClone, type Workspace } from '../../protocol/events.ts';
import type { TurnStatus, TurnSummary } from '../../protocol/operations.ts';
import { oneLine } from '../../protocol/text.ts';
import type { Line, Tone } from './screen.ts';

const DAY_MS = 86_400_000;
const HEADINGS = ['TURN', 'STATUS', 'AGE', 'STEPS', 'COST', 'WORKSPACE'];
const WORKSPACE_BYTES = 40;

const tones: Partial<Record<TurnStatus, Tone>> = { running: 'cyan', failed: 'red', aborted: 'yellow' };

const age = (ms: number) =>
  ms >= 2 * DAY_MS ? `${Math.floor(ms / DAY_MS)}d` : formatDuration(Math.max(1, Math.round(ms / 1000)) * 1000);

function cellsOf(
  { turnId, status, error, waitingOn, createdAt, step, usage, workspace }: TurnSummary,
  now: number,
): string[] {
  const detail = error?.code ?? waitingOn;
  const cost = usage.costUsd === undefined ? '-' : formatCost(usage.costUsd);
  return [
    turnId,
    detail ? `${status} (${detail})` : status,
    age(now - Date.parse(createdAt)),
    `${step}`,
    cost,
    shortNameOf(workspace),
  ];
}

/** A repository's owner and name, or a folder's own name. */
function shortNameOf(workspace: Workspace): string {
  const name = isClone(workspace)
    ? workspace.git.url
        .replace(/^(\w+:\/\/[^/]*\/|[^/]*:)|(\.git)?\/*$/g, '')
        .split('/')
        .slice(-2)
        .join('/')
    : basename(workspace.path);
  return oneLine(name, WORKSPACE_BYTES);
}

/** One row a turn. An id is never clipped, because ids get copied. */
export function tableLines(turns: TurnSummary[], now = Date.now()): Line[] {
  const rows = turns.map((turn) => ({ turn, cells: cellsOf(turn, now) }));
  const widths = HEADINGS.map((heading, column) =>
    Math.max(heading.length, ...rows.map(({ cells }) => cells[column]?.length ?? 0)),
  );
  const aligned = (cells: string[]) => cells.map((cell, column) => `${cell.padEnd(widths[column] ?? 0)}  `).join('');
  return [
    { lead: aligned(HEADINGS), leadTone: 'dim', text: 'PROMPT', tone: 'dim', fit: 'clip' },
    ...rows.map(({ turn, cells }): Line => ({
      lead: aligned(cells),
      leadTone: tones[turn.status],
      text: turn.title,
      fit: 'clip',
    })),
  ];
}
