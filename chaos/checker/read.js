import fs from 'node:fs';
import path from 'node:path';

const linesOf = (...parts) =>
  fs
    .readFileSync(path.join(...parts), 'utf8')
    .split('\n')
    .filter(Boolean);

export function readEvidence(folder) {
  const list = (name) => linesOf(folder, `${name}.jsonl`).map((line) => JSON.parse(line));
  return {
    run: list('run')[0],
    turns: list('turns'),
    faults: list('faults'),
    requests: list('requests'),
    events: list('events'),
    marks: fs.readdirSync(path.join(folder, 'marks')).flatMap((name) => linesOf(folder, 'marks', name)),
  };
}
