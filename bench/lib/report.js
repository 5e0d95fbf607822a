import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import os from 'node:os';
import { median } from './stats.js';

export const HEADER = '| Measure | Result | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|';

export const figure = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: value < 1000 ? 3 : 4 });

/** The median, and the range in brackets. */
export const spread = (values, unit) =>
  `${figure(median(values))} ${unit} (${figure(Math.min(...values))}–${figure(Math.max(...values))})`;

export const atMost = (value, limit, unit = '') => ({ target: `≤ ${figure(limit)} ${unit}`, isMet: value <= limit });
export const atLeast = (value, limit) => ({ target: `≥ ${figure(limit)}`, isMet: value >= limit });

/** The cells of a line that sets two series side by side. `judge` turns the ratio of their medians into a verdict. */
export function compare(ours, peerName, theirs, unit, judge) {
  const ratio = median(ours) / median(theirs);
  return { result: spread(ours, unit), peer: `${peerName}: ${spread(theirs, unit)}`, ratio, ...judge?.(ratio) };
}

export function formatLine({ measure, result, peer, ratio, target, isMet }) {
  const cells = [measure, result, peer, ratio?.toFixed(2), target?.trim(), target && (isMet ? 'yes' : '**no**')];
  return `| ${cells.map((cell) => cell ?? '').join(' | ')} |`;
}

export function describeMachine() {
  const versionOf = (folder) => JSON.parse(readFileSync(new URL(`../${folder}/package.json`, import.meta.url))).version;
  const printed = (program) => execFileSync(program, ['--version'], { encoding: 'utf8' }).trim();
  const facts = [
    `${os.availableParallelism()} cores (${os.cpus()[0].model}, ${os.arch()})`,
    `${Math.round(os.totalmem() / 2 ** 30)} GiB`,
    `Linux ${os.release()}`,
    `load ${os.loadavg()[0].toFixed(1)} at the start`,
    `Node ${process.versions.node}`,
    `pawl ${versionOf('..')}`,
    `Codex CLI ${versionOf('node_modules/@openai/codex')}`,
    printed('temporal'),
    `Temporal SDK ${versionOf('../node_modules/@temporalio/worker')}`,
    printed('bwrap'),
  ];
  return `${facts.join('; ')}.`;
}
