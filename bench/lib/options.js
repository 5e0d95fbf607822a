import { parseArgs } from 'node:util';

const ROWS = ['step', 'cold', 'long', 'repository', 'throughput', 'history', 'abort', 'killed', 'memory', 'level'];

/** The rows that the command line names, or all of them. */
export function parseOptions() {
  const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
  const unknown = positionals.find((name) => !ROWS.includes(name));
  if (unknown) {
    console.error(`There is no row "${unknown}". Usage: npm run bench -- [--quick] [${ROWS.join(' ')}]`);
    process.exit(2);
  }
  return { isQuick: Boolean(values.quick), rows: positionals.length ? positionals : ROWS };
}
