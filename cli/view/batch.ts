// A batch in the terminal: its progress while it runs, and its report.

import { describeCounts, failureOf, groupDiffs, groupFailures } from '../../client/report/batch-groups.ts';
import { costSuffix, counted } from '../../client/report/words.ts';
import type { BatchEvent, BatchReport, BatchSummary, Counts, ItemReport } from '../../protocol/batch.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { oneLine, pawlCommand } from '../../protocol/text.ts';
import { warn } from '../terminal.ts';
import { blank, commandLine, layOut, Screen, type Line, type Tone } from './screen.ts';

const BAR_COLUMNS = 24;
const MOST_GROUPS = 10;
const MOST_NAMES = 5;
const MOST_ROWS = 100;

const marks: Record<string, [mark: string, tone: Tone]> = {
  completed: ['✓', 'green'],
  failed: ['✗', 'red'],
  aborted: ['■', 'yellow'],
  running: ['›', 'cyan'],
};

function marked(status: string, text: string, note = ''): Line {
  const [mark, leadTone] = marks[status] ?? ['·', 'dim'];
  return { lead: `${mark} `, leadTone, text, note };
}

const endedOf = ({ completed, failed, aborted }: Counts) => completed + failed + aborted;
const totalOf = (counts: Counts) => Object.values(counts).reduce((sum, count) => sum + count);
const progressOf = ({ counts, costUsd }: Pick<BatchSummary, 'counts' | 'costUsd'>) =>
  describeCounts(counts) + costSuffix(costUsd ?? undefined);

/** A line for each item that ends and, on a terminal, a bar below them. */
export class BatchProgress {
  readonly #screen = new Screen(process.stderr, process.env);
  #first: BatchEvent | undefined;

  event(event: BatchEvent): void {
    this.#first ??= event;
    const lines = this.#linesOf(event);
    if (this.#screen.interactive) this.#screen.draw(lines, event.type === 'BatchComplete' ? [] : [this.#bar(event)]);
    else for (const line of lines) warn(layOut(line, { columns: Infinity, colour: false }).join('\n'));
  }

  notice(text: string): void {
    this.close();
    warn(text);
  }

  close(): void {
    this.#screen.draw([]);
  }

  #linesOf(event: BatchEvent): Line[] {
    const { batchId, counts } = event;
    switch (event.type) {
      case 'BatchStarted':
        return [{ text: `Batch ${batchId}: ${counted(counts.waiting, 'item')} to ${event.task}`, tone: 'bold' }];
      case 'BatchItemEnded': {
        const { name, status, error, delivery, turnId } = event;
        const detail = error ? `${error.code}: ${oneLine(error.message, 120)}` : (delivery?.url ?? delivery?.branch);
        return [
          marked(
            status,
            `[${endedOf(counts)}/${totalOf(counts)}] ${oneLine(name, 200)}`,
            [turnId, detail].filter(Boolean).join('  '),
          ),
        ];
      }
      case 'Warning':
        return [{ lead: '! ', leadTone: 'yellow', text: event.message }];
      case 'BatchComplete':
        return [
          blank,
          { ...marked(event.status, this.#progressOf(event)), tone: 'bold' },
          commandLine(pawlCommand('batch', 'show', batchId)),
        ];
      default:
        return [];
    }
  }

  /** A delivery spends nothing, and its counts are not those of the batch. */
  #progressOf(event: BatchEvent): string {
    const isDelivery = this.#first?.type === 'BatchStarted' && this.#first.task === 'deliver';
    return isDelivery ? describeCounts(event.counts).replace('completed', 'delivered') : progressOf(event);
  }

  #bar(event: BatchEvent): Line {
    const { counts, at } = event;
    const left = counts.waiting + counts.running;
    const filled = Math.round(BAR_COLUMNS * (1 - left / (totalOf(counts) || 1)));
    const ended = endedOf(counts) - endedOf(this.#first?.counts ?? counts);
    const msEach = (Date.parse(at) - Date.parse(this.#first?.at ?? at)) / ended;
    const note = ended > 0 && left > 0 ? `about ${formatDuration(Math.ceil((msEach * left) / 1000) * 1000)} left` : '';
    return {
      lead: `${'█'.repeat(filled).padEnd(BAR_COLUMNS, '░')} `,
      leadTone: 'cyan',
      text: this.#progressOf(event),
      note,
      fit: 'clip',
    };
  }
}

function namesOf(items: ItemReport[]): Line[] {
  const names = items
    .slice(0, MOST_NAMES)
    .map(({ name, turnId }): Line => ({ lead: '    ', text: oneLine(name, 200), note: turnId ?? '' }));
  return items.length > MOST_NAMES
    ? [...names, { lead: '    ', text: `and ${items.length - MOST_NAMES} more`, tone: 'dim' }]
    : names;
}

function section(heading: string, groups: ItemReport[][], describe: (first: ItemReport) => string): Line[] {
  if (groups.length === 0) return [];
  const shown = groups
    .slice(0, MOST_GROUPS)
    .flatMap((items) => [
      ...items.slice(0, 1).map((first): Line => ({ lead: `  ${items.length} × `, text: describe(first) })),
      ...namesOf(items),
    ]);
  const more: Line[] =
    groups.length > MOST_GROUPS
      ? [{ lead: '  ', text: `and ${groups.length - MOST_GROUPS} more groups`, tone: 'dim' }]
      : [];
  return [blank, { text: heading, tone: 'bold' }, ...shown, ...more];
}

export function reportLines(report: BatchReport): Line[] {
  const { batchId, title, status, tripped, pullRequests, items, counts } = report;
  const { open, merged, closed } = pullRequests;
  const command = (...words: string[]) => commandLine(pawlCommand('batch', ...words));
  const isUndelivered = items.some((item) => item.status === 'completed' && item.diffId && !item.delivery);
  const next = [
    ...(status === 'running' ? [command('attach', batchId)] : []),
    ...(status !== 'running' && counts.completed < items.length ? [command('retry', batchId)] : []),
    ...(status !== 'running' && isUndelivered ? [command('deliver', batchId, '--pr')] : []),
    ...(open ? [command('show', batchId, '--refresh')] : []),
  ];
  const rows = items
    .slice(0, MOST_ROWS)
    .map((item) =>
      marked(
        item.status,
        oneLine(item.name, 200),
        [item.status, item.turnId, item.delivery?.url, item.pullRequest].filter(Boolean).join('  '),
      ),
    );
  return [
    {
      ...marked(status, `Batch ${batchId} ${status === 'running' ? 'is running' : status}: ${progressOf(report)}`),
      tone: 'bold',
    },
    { lead: '  ', text: title, tone: 'dim' },
    ...(tripped ? [{ lead: '  ', text: tripped, tone: 'yellow' } as const] : []),
    ...(open + merged + closed
      ? [{ lead: '  ', text: `Pull requests, as last seen: ${open} open, ${merged} merged, ${closed} closed` }]
      : []),
    ...section(
      'Failures',
      groupFailures(items),
      (first) => `${failureOf(first)?.code}: ${oneLine(failureOf(first)?.message ?? '', 300)}`,
    ),
    ...section(
      'Changes',
      groupDiffs(items),
      ({ changedFiles, turnId }) => `${oneLine(changedFiles.join(', '), 120)}: ${pawlCommand('diff', turnId ?? '')}`,
    ),
    blank,
    { text: items.length > MOST_ROWS ? `The first ${MOST_ROWS} items; --csv has all` : 'Items', tone: 'bold' },
    ...rows,
    ...(next.length ? [blank, { text: 'Next:' }, ...next] : []),
  ];
}

export const listLines = (batches: BatchSummary[]): Line[] =>
  batches.map((batch) => ({
    ...marked(batch.status, `${batch.batchId}  ${batch.title}`, progressOf(batch)),
    fit: 'clip',
  }));
