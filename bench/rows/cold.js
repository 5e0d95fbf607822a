import assert from 'node:assert/strict';
import { codex } from '../contenders/codex.js';
import { localPawl } from '../contenders/pawl.js';
import { atMost, compare } from '../lib/report.js';
import { newRepository } from '../lib/repository.js';
import { inTurns } from '../lib/stats.js';

export const sizes = { full: { rounds: 9 }, quick: { rounds: 3 } };

export async function measure(model, { rounds }) {
  const workspace = newRepository();
  async function timeAnswer(run) {
    const { prompt, arrivals } = model.expectTurn(() => undefined);
    const ms = await run({ prompt, workspace });
    assert.equal(arrivals.length, 1, 'The model must be asked once.');
    return ms;
  }

  const used = { pawl: localPawl(model), codex: codex(model) };
  for (const run of Object.values(used)) await timeAnswer(run);
  const times = await inTurns(rounds, {
    pawl: () => timeAnswer(used.pawl),
    codex: () => timeAnswer(used.codex),
    firstPawl: () => timeAnswer(localPawl(model)),
    firstCodex: () => timeAnswer(codex(model)),
  });
  return [
    {
      measure: 'A whole cold `pawl run` with no tool call',
      ...compare(times.pawl, 'Codex', times.codex, 'ms', (ratio) => atMost(ratio, 5)),
    },
    {
      measure: 'The same, as the first run in an empty home',
      ...compare(times.firstPawl, 'Codex', times.firstCodex, 'ms'),
    },
  ];
}
