import { setTimeout as sleep } from 'node:timers/promises';
import { randomFor } from '../random.js';
import { now, until } from '../time.js';
import { hostFaults } from './hosts.js';
import { operatorFaults } from './operator.js';
import { serverFaults } from './servers.js';
import { streamFaults } from './streams.js';

const FAULTS_AT_ONCE = 2;
const MOST_MISSES = 50;

/** Each fills in its entry of the log, and says whether it really took place. */
const injectors = { ...hostFaults, ...serverFaults, ...streamFaults, ...operatorFaults };
export const KINDS = Object.keys(injectors);

/** Round after round of every kind, each round in an order of its own. */
function kindOf(seed, number) {
  return randomFor(seed, `round-${Math.floor(number / KINDS.length)}`).shuffled(KINDS)[number % KINDS.length];
}

/** Faults may overlap, but not two on the same thing. */
function oneAtATime() {
  const latest = new Map();
  return (thing, work) => {
    const result = (latest.get(thing) ?? Promise.resolve()).then(work);
    latest.set(thing, result);
    return result;
  };
}

/** Spreads the faults over the turns. One that misses is logged as such, and tried again. */
export async function injectFaults({ seed, turns, faults }, context, log) {
  const alone = oneAtATime();
  let next = 0;

  async function inject(number) {
    const kind = kindOf(seed, number);
    const random = randomFor(seed, `fault-${number}`);
    await until(`the turns before fault ${number}`, () => context.workload.turns.size >= (number * turns) / faults);
    for (let misses = 0; misses < MOST_MISSES; misses++) {
      await sleep(random.between(200, 1500));
      const fault = { number, kind };
      log.push(fault);
      fault.tookPlace = await injectors[kind](fault, { ...context, random, alone });
      fault.until = now();
      if (fault.tookPlace) return;
    }
    throw new Error(`Fault ${number} (${kind}) missed ${MOST_MISSES} times.`);
  }

  const lane = async () => {
    while (next < faults) await inject(next++);
  };
  await Promise.all(Array.from({ length: FAULTS_AT_ONCE }, lane));
}
