// The statistics behind a line of the table, and how it is printed.

type Verdict = { target: string; isMet: boolean };
export type Target = (value: number) => Verdict;

export interface Line extends Partial<Verdict> {
  measure: string;
  result: string;
  peer?: string;
  ratio?: number;
}

/** Measures each contender once a round, with another one first each time. Gives each one's results by its name. */
export async function interleave<Name extends string, Result>(
  rounds: number,
  contenders: Record<Name, () => Promise<Result>>,
) {
  const names = Object.keys(contenders) as Name[];
  const results = Object.fromEntries(names.map((name) => [name, [] as Result[]])) as Record<Name, Result[]>;
  for (let round = 0; round < rounds; round++) {
    const first = round % names.length;
    for (const name of [...names.slice(first), ...names.slice(0, first)]) results[name].push(await contenders[name]());
  }
  return results;
}

const sorted = (values: number[]) => values.toSorted((a, b) => a - b);
export const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
export const mean = (values: number[]) => sum(values) / values.length;
export const gaps = (times: number[]) => times.slice(1).map((time, index) => time - times[index]!);

export function median(values: number[]): number {
  const middle = (values.length - 1) / 2;
  return mean(sorted(values).slice(Math.floor(middle), Math.ceil(middle) + 1));
}

/** By nearest rank, so it is always a value that was seen. */
export const percentile95 = (values: number[]) => sorted(values)[Math.ceil(values.length * 0.95) - 1] ?? NaN;

export const figure = (value: number) =>
  value.toLocaleString('en-US', { maximumSignificantDigits: value < 1000 ? 3 : 4 });

/** The median, and the range in brackets. */
export const spread = (values: number[], unit: string) =>
  `${figure(median(values))} ${unit} (${figure(Math.min(...values))}–${figure(Math.max(...values))})`;

export function atMost(limit: number, unit = ''): Target {
  return (value) => ({ target: `≤ ${figure(limit)} ${unit}`.trim(), isMet: value <= limit });
}

export function atLeast(limit: number): Target {
  return (value) => ({ target: `≥ ${figure(limit)}`, isMet: value >= limit });
}

/** The cells of a line that sets two series side by side. The target is for the ratio of their medians. */
export function compare(ours: number[], peerName: string, theirs: number[], unit: string, target?: Target) {
  const ratio = median(ours) / median(theirs);
  return { result: spread(ours, unit), peer: `${peerName}: ${spread(theirs, unit)}`, ratio, ...target?.(ratio) };
}

export const HEADER = '| Measure | Result | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|';

export function formatLine({ measure, result, peer, ratio, target, isMet }: Line): string {
  const cells = [measure, result, peer, ratio?.toFixed(2), target, target && (isMet ? 'yes' : '**no**')];
  return `| ${cells.map((cell) => cell ?? '').join(' | ')} |`;
}
