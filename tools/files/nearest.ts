// Where a file comes closest to text that it does not have, so that the model's next try can be exact.
import { limits } from '../patch/errors.ts';
import { foldPunctuation } from '../patch/line-search.ts';
import { linesOf, numbered } from './text.ts';

const LINES_COMPARED = 30;
const LINE_BYTES = 400;
/** Below this share of letter pairs in common, two lines have nothing to do with each other. */
const LEAST_LIKENESS = 0.4;
/** Letter pairs compared in one file, on the event loop that other turns share. */
const MOST_EFFORT = 3_000_000;

const loosely = (line: string) => foldPunctuation(line.slice(0, LINE_BYTES)).replace(/\s+/g, '');

export function describeNearest(text: string, wanted: string): string {
  if (text.includes('\0')) return 'The file is binary or UTF-16, so only a command can change it.';
  const wantedLines = linesOf(wanted);
  if (wantedLines.every((line) => /^ *\d+\t/.test(line))) {
    return 'Leave out the line number and the tab that read_file puts before each line.';
  }
  const lines = text.split('\n', limits.fileLines);
  const [loose, looseWanted] = [lines.map(loosely), wantedLines.slice(0, LINES_COMPARED).map(loosely)];
  const start = byWholeLines(loose, looseWanted) ?? byLikeness(loose, looseWanted);
  if (start === undefined) return 'Nothing in the file comes close. Read it again.';

  // The first line of old_string may be the end of a line, and the last the start of one.
  const differs = wantedLines.findIndex((line, index) => {
    const actual = lines[start + index];
    const isLast = index === wantedLines.length - 1 && !wanted.endsWith('\n');
    if (index === 0) return !(isLast ? actual?.includes(line) : actual?.endsWith(line));
    return !(isLast ? actual?.startsWith(line) : actual === line);
  });
  const from = Math.max(0, start, start + differs - LINES_COMPARED / 2);
  const shown = lines.slice(from, Math.min(start + wantedLines.length, from + LINES_COMPARED));
  const isSpacing = loose[start + differs] === loosely(wantedLines[differs] ?? '');
  const how = isSpacing ? ' in its tabs, spaces, dashes or quotes' : '';
  const where = start >= 0 && differs >= 0 ? `, where line ${start + differs + 1} differs${how}` : '';
  const quoted = shown.map((line, index) => numbered(line, from + index, LINE_BYTES));
  return [`This is the nearest match${where}:`, ...quoted].join('\n');
}

/** The start at which the most of `wanted` is in place. A long line counts for more than a lone bracket. */
function byWholeLines(lines: string[], wanted: string[]): number | undefined {
  const known = new Set(wanted.filter((line) => /[\p{L}\d]/u.test(line)));
  const scores = new Map<number, number>();
  let [best, bestScore]: [number | undefined, number] = [undefined, 0];
  for (const [at, line] of lines.entries()) {
    if (!known.has(line)) continue;
    for (let index = wanted.indexOf(line); index !== -1; index = wanted.indexOf(line, index + 1)) {
      const score = (scores.get(at - index) ?? 0) + line.length;
      scores.set(at - index, score);
      if (score > bestScore) [best, bestScore] = [at - index, score];
    }
  }
  return best;
}

/** The start at which the longest line of `wanted` meets the line that has the most of its letter pairs. */
function byLikeness(lines: string[], wanted: string[]): number | undefined {
  const longest = wanted.reduce((a, b) => (b.length > a.length ? b : a), '');
  const pairsOf = (line: string) =>
    new Set(
      Array.from({ length: line.length - 1 }, (_, at) => line.charCodeAt(at) * 0x10000 + line.charCodeAt(at + 1)),
    );
  const pairs = pairsOf(longest);
  let [best, bestScore, effort]: [number | undefined, number, number] = [undefined, 0, 0];
  for (const [at, line] of lines.entries()) {
    if ((effort += line.length) > MOST_EFFORT) break;
    const own = pairsOf(line);
    const shared = [...own].filter((pair) => pairs.has(pair)).length;
    const score = shared / (pairs.size + own.size);
    if (shared >= pairs.size * LEAST_LIKENESS && score > bestScore) [best, bestScore] = [at, score];
  }
  return best === undefined ? undefined : best - wanted.indexOf(longest);
}
