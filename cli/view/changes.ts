import { diffStats, type FileStats } from '../../client/report/diff-stats.ts';
import type { EventOf } from '../../protocol/events.ts';
import type { Line } from './line.ts';

const MOST_FILES = 10;

export function changeLines(changedFiles: string[], turnDiff: EventOf<'TurnDiff'> | undefined): Line[] {
  const stats = diffStats(turnDiff?.diff ?? '');
  const files = changedFiles.length > 0 ? changedFiles : [...stats.keys()];
  const total = [...stats.values()].reduce(
    (sum, file) => ({ ...sum, added: sum.added + file.added, removed: sum.removed + file.removed }),
    { added: 0, removed: 0, binary: false },
  );
  const heading = `${files.length || 'No'} ${files.length === 1 ? 'file' : 'files'} changed`;
  const caveats = [
    turnDiff?.truncated && 'The diff was truncated, so the counts are incomplete.',
    turnDiff?.stale && 'The diff is stale: it is the last one known, and more may have changed.',
  ];

  const lines: Line[] = [{ lead: '  ', text: heading, note: files.length > 1 ? counts(total) : '' }];
  for (const path of files.slice(0, MOST_FILES)) {
    lines.push({ lead: '    ', text: path.replaceAll('\n', ' '), note: counts(stats.get(path)) });
  }
  if (files.length > MOST_FILES)
    lines.push({ lead: '    ', text: `and ${files.length - MOST_FILES} more`, tone: 'dim' });
  for (const text of caveats) if (text) lines.push({ lead: '  ', text, tone: 'yellow' });
  return lines;
}

function counts(file: FileStats | undefined): string {
  if (file?.binary) return 'binary';
  return file && file.added + file.removed > 0 ? `+${file.added} -${file.removed}` : '';
}
