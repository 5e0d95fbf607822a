// Loaded into each worker with --import. It finds a call's claim and its record by the events that they commit.
import fs from 'node:fs';
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { Store } from '../dist/store/store.js';
import { now } from './time.js';

const { CHAOS_TRAPS: traps, CHAOS_DEFEAT_CLAIM: defeatsClaim, PAWL_HOME: home } = process.env;

function giveUp(why) {
  fs.writeFileSync(path.join(traps, 'broken'), `chaos/preload.js no longer fits the store: ${why}`);
  process.exit(1);
}

/** The first worker to pass an armed point takes the trap, says so, and dies on the spot. */
function pass(point, event) {
  const trap = path.join(traps, point);
  try {
    fs.renameSync(`${trap}.armed`, `${trap}.taken`);
  } catch (error) {
    if (error.code === 'ENOENT') return;
    throw error;
  }
  fs.writeFileSync(`${trap}.taken`, JSON.stringify({ home, pid: process.pid, callId: event.callId, at: now() }));
  fs.renameSync(`${trap}.taken`, `${trap}.sprung`);
  process.kill(process.pid, 'SIGKILL');
}

/** A claim that ends with its holder is no claim: the call is free to be run again. */
function forgetLapsedClaims({ db, turn, now: storeNow }) {
  return db
    .updateTable('calls')
    .set({ state: 'unclaimed' })
    .where('turn_id', '=', turn.id)
    .where('state', '=', 'claimed')
    .where('lease_until', '<=', storeNow)
    .execute();
}

function stepsIn({ emitted }) {
  if (!Array.isArray(emitted)) giveUp('a transaction has no list `emitted`.');
  const ends = emitted.filter(({ type }) => type === 'ToolCallEnd');
  return {
    claim: ends.length ? undefined : emitted.find(({ type }) => type === 'ToolCallBegin'),
    record: ends.find(({ outcome }) => outcome === 'completed'),
  };
}

function patchStore() {
  const update = Reflect.get(Store.prototype, 'update');
  if (typeof update !== 'function') giveUp('Store has no method `update`.');
  Store.prototype.update = async function (turnId, change, ...rest) {
    let steps;
    const watched = async (tx) => {
      if (defeatsClaim) await forgetLapsedClaims(tx);
      const result = await change(tx);
      steps = stepsIn(tx);
      if (steps.claim) pass('crash-before-claim', steps.claim);
      if (steps.record) pass('crash-after-effect', steps.record);
      return result;
    };
    const committed = await update.call(this, turnId, watched, ...rest);
    if (steps.claim) pass('crash-after-claim', steps.claim);
    if (steps.record) pass('crash-after-record', steps.record);
    return committed;
  };
}

if (isMainThread) patchStore();
