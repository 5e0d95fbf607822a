import { Command, InvalidArgumentError } from 'commander';
import { check } from './checker/check.js';
import { readEvidence } from './checker/read.js';
import { Cluster } from './cluster.js';
import { report } from './report.js';
import { run } from './run.js';

function count(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const options = new Command('npm run chaos --')
  .description('Runs turns under faults, and checks that pawl kept its promises.')
  .option('--seed <number>', 'decides the plans of the turns and the order of the faults', count, 1)
  .option('--turns <number>', 'the fewest turns to run under faults', count, 1000)
  .option('--faults <number>', 'how many faults to cause', count, 200)
  .option('--defeat-claim', "defeat the ledger's claim, to show that the checker can fail")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const cluster = new Cluster();
let ending;

function end(exitCode, keepEvidence) {
  ending ??= cluster.remove({ keepEvidence }).then(() => {
    if (keepEvidence) console.error(`The evidence is in ${cluster.evidence}`);
    process.exit(exitCode);
  });
}

function breakOff(error) {
  if (!ending) console.error('The run broke off:', error);
  end(2, true);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => end(130, false));
process.on('uncaughtException', breakOff);

try {
  await run(cluster, options);
  const evidence = readEvidence(cluster.evidence);
  const violations = check(evidence);
  console.log(report(evidence, violations, performance.now()));
  const hasFailed = Object.values(violations).flat().length + evidence.run.unaskedExits.length > 0;
  end(hasFailed ? 1 : 0, hasFailed);
} catch (error) {
  breakOff(error);
}
