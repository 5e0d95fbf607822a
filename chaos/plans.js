import path from 'node:path';
import { randomFor } from './random.js';

/** What a command does around its mark. The notes are in the clone, so that there is something to checkpoint. */
const shapes = {
  quick: (mark) => mark,
  markThenWait: (mark, seconds) => `${mark}; sleep ${seconds}`,
  waitThenMark: (mark, seconds) => `sleep ${seconds}; ${mark}`,
  // These children end only if pawl ends them.
  children: (mark, seconds) => `sleep 3600 & (trap '' TERM HUP; setsid sleep 3600 &); ${mark}; sleep ${seconds}`,
  failing: (mark) => `${mark}; exit 1`,
};
const MIX = [...Array(6).fill('quick'), 'markThenWait', 'waitThenMark', 'children', 'failing'];

/** Every process of a turn has this path in its arguments or its environment. */
export const marksFile = (folder, turnId) => path.join(folder, `${turnId}.marks`);

/** A call's id is its mark. The marks lie outside every host, so they outlast its disk. */
function call(id, file, shape, seconds) {
  const mark = `echo ${id} >> "$MARKS"; echo ${id} | tee -a notes`;
  return { id, cmd: `export MARKS=${file}; ${shapes[shape](mark, seconds)}` };
}

/** The calls of each step of a turn. Those of one step run in parallel. */
export function planTurn(seed, turnId, folder) {
  const { between, pick } = randomFor(seed, turnId);
  const file = marksFile(folder, turnId);
  return Array.from({ length: pick([1, 1, 1, 1, 2, 3]) }, (_, step) =>
    Array.from({ length: pick([1, 1, 1, 1, 1, 1, 2, 3]) }, (_, position) =>
      call(`${turnId}-${step}-${position}`, file, pick(MIX), between(3, 20) / 10),
    ),
  );
}

/** The turn that shows that a thread can be resumed. */
export const planLastTurn = (turnId, folder) => [[call(`${turnId}-0-0`, marksFile(folder, turnId), 'quick')]];
