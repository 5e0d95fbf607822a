import { MAX_RETRIES } from './cluster.js';
import { writeEvidence } from './evidence.js';
import { injectFaults } from './faults/schedule.js';
import { Model } from './model.js';
import { processesNaming } from './processes.js';
import { Workload } from './workload.js';

const PROGRESS_MS = 15_000;

/** Runs turns under faults, resumes every thread in calm, and leaves what happened in the cluster's evidence folder. */
export async function run(cluster, options) {
  const model = new Model();
  await model.start();
  await cluster.start({ modelUrl: model.server.url, defeatClaim: options.defeatClaim });
  const workload = new Workload({ seed: options.seed, cluster, model });
  const faults = [];
  const progress = setInterval(() => {
    console.error(`${workload.turns.size} turns, ${faults.filter((fault) => fault.tookPlace).length} faults`);
  }, PROGRESS_MS);

  try {
    let isCalm = false;
    await Promise.all([
      injectFaults(options, { cluster, model, workload }, faults).then(() => (isCalm = true)),
      // A fault needs turns to strike, so they go on until the last one has.
      workload.runWhile(() => !isCalm || workload.turns.size < options.turns),
    ]);
    await cluster.ready();
    await workload.resumeEveryThread();
  } finally {
    clearInterval(progress);
    const crashed = new Set(faults.map((fault) => fault.pid));
    const exits = cluster.hosts.flatMap(({ name, unaskedExits }) => unaskedExits.map((exit) => ({ name, ...exit })));
    writeEvidence(cluster.evidence, {
      run: [
        {
          ...options,
          maxRetries: MAX_RETRIES,
          refusedAsMalformed: model.server.malformed,
          survivors: processesNaming(cluster.marks),
          unaskedExits: exits.filter(({ pid }) => !crashed.has(pid)),
        },
      ],
      turns: [...workload.turns.values()],
      faults,
      requests: model.log,
    });
    writeEvidence(cluster.evidence, { events: await workload.readEvents() });
  }
}
