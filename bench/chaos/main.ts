// `npm run chaos`. It runs turns under faults, resumes every thread in calm, and has the checker judge what happened.
import fs from 'node:fs';
import path from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { processesNaming } from '../shared/proc.ts';
import { check } from './checker/check.ts';
import { appendTo, readEvidence, type Options, type Run } from './checker/evidence.ts';
import { isCrash } from './checker/faults.ts';
import { isAnnounced } from './checker/webhooks.ts';
import { createFolders, installPrograms, MAX_RETRIES, startCluster } from './cluster.ts';
import { collect } from './collect.ts';
import { configure } from './config.ts';
import { injectFaults, type FaultLog } from './faults.ts';
import { startForge } from './forge.ts';
import { startGitea } from './gitea.ts';
import { startModel } from './model.ts';
import { enterNamespaces } from './namespaces.ts';
import { report } from './report.ts';
import { waitFor } from './timing.ts';
import { startReceiver } from './webhooks.ts';
import { createWorkload } from './workload.ts';

const PROGRESS_MS = 15_000;

function count(text: string): number {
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
  .opts<Options>();

await enterNamespaces(installPrograms);
const folders = createFolders();
const closers: (() => Promise<unknown>)[] = [];
let isExiting = false;

/** Leaves what happened in the evidence folder, also when it breaks off. */
async function run(): Promise<void> {
  const model = await startModel(folders.evidence);
  const atExit = (close: () => Promise<unknown>) => void closers.push(close);
  const gitea = await startGitea(folders, atExit);
  const forge = await startForge(gitea.url);
  const receiver = await startReceiver(folders.evidence);
  const settings = configure({ marks: folders.marks, forgeUrl: forge.url, forgeToken: gitea.botToken, receiver });
  const cluster = await startCluster(folders, {
    ...settings,
    modelUrl: model.url,
    defeatClaim: options.defeatClaim,
    atExit,
  });
  const workload = createWorkload(options, { cluster, model, gitea, forge });
  const log: FaultLog = { attempts: [], underWay: new Set() };
  const progress = setInterval(() => {
    console.error(`${workload.turns.size} turns, ${log.attempts.filter((fault) => fault.tookPlace).length} faults`);
  }, PROGRESS_MS);

  try {
    let isCalm = false;
    const targets = { cluster, model, workload, forge };
    await Promise.all([
      injectFaults(options, targets, log).then(() => (isCalm = true)),
      // A fault needs turns to strike, so they go on until the last one has.
      workload.runWhile(() => !isCalm || workload.turns.size < options.turns),
    ]);
    await cluster.ready();
    await workload.resumeEveryThread();
    const due = [...workload.turns.values()].filter(isAnnounced);
    // One that never comes is for the checker to report.
    await waitFor('the webhooks', () => due.every(({ id }) => receiver.ended.has(id))).catch(() => {});
  } finally {
    clearInterval(progress);
    const faults = log.attempts.toSorted((a, b) => a.at - b.at);
    const crashed = new Set(faults.filter(isCrash).map(({ pid }) => pid));
    const summary: Run = {
      ...options,
      maxRetries: MAX_RETRIES,
      refusedAsMalformed: model.malformed,
      survivors: processesNaming(folders.marks),
      unaskedExits: cluster.hosts.flatMap((host) => host.unaskedExits).filter(({ pid }) => !crashed.has(pid)),
      unfinishedFaults: [...log.underWay],
    };
    appendTo(folders.evidence, 'run', [summary]);
    appendTo(folders.evidence, 'faults', faults);
    await collect(cluster, workload);
  }
}

/** Ends every process, and removes every file but, if asked, the evidence. */
async function exit(code: number, { keepEvidence }: { keepEvidence: boolean }): Promise<void> {
  if (isExiting) return;
  isExiting = true;
  while (closers.length) await Promise.allSettled(closers.splice(0).map((close) => close()));
  const { root, evidence } = folders;
  const unwanted = keepEvidence ? fs.readdirSync(root).map((name) => path.join(root, name)) : [root];
  for (const file of unwanted) if (file !== evidence) fs.rmSync(file, { recursive: true, force: true, maxRetries: 10 });
  if (keepEvidence) console.error(`The evidence is in ${evidence}`);
  process.exit(code);
}

function breakOff(error: unknown): void {
  if (!isExiting) console.error('The run broke off:', error);
  void exit(2, { keepEvidence: true });
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => void exit(130, { keepEvidence: false }));
process.on('uncaughtException', breakOff);

try {
  await run();
  const evidence = readEvidence(folders.evidence);
  const violations = check(evidence);
  console.log(report(evidence, violations, performance.now()));
  const hasFailed = Object.values(violations).flat().length + evidence.run.unaskedExits.length > 0;
  await exit(hasFailed ? 1 : 0, { keepEvidence: hasFailed });
} catch (error) {
  breakOff(error);
}
