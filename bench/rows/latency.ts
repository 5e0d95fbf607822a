// How long one turn takes: a step, a cold start, a late step, and a step in a large repository.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { codex, localPawl, pawlWithDev, startCluster, startFloor, type Agent, type Row } from '../contenders.ts';
import { appendingTurn, type Model } from '../model.ts';
import { atMost, compare, figure, gaps, interleave, mean, median, type Target } from '../report.ts';
import { newRepository, newUser, timeRun } from '../scratch.ts';
import { PACKAGE } from '../shared/programs.ts';

/** Steps that are not counted, while a new process warms up. */
const WARM_UP_STEPS = 5;

/** The mean, so that work which an agent does only every few steps still counts. */
const stepTime = (durations: number[]) => mean(durations.slice(WARM_UP_STEPS));

async function timeSteps(model: Model, agent: Agent, workspace: string, steps: number) {
  const turn = appendingTurn(model, workspace, WARM_UP_STEPS + steps);
  const wholeMs = await agent(turn);
  return { stepMs: stepTime(turn.finish()), wholeMs };
}

export const step: Row = async (model, isQuick) => {
  const { rounds, steps } = isQuick ? { rounds: 2, steps: 15 } : { rounds: 5, steps: 50 };
  const timed = (agent: Agent) => async () => (await timeSteps(model, agent, newRepository(), steps)).stepMs;
  const times = await interleave(rounds, {
    pawl: timed(localPawl(model)),
    codex: timed(codex(model)),
    plainCodex: timed(codex(model, { loginShell: false })),
    async floor() {
      const floor = await startFloor();
      const { turns } = await floor.run({ turns: 1, steps: WARM_UP_STEPS + steps });
      await floor.stop();
      return stepTime(gaps(turns[0]!.arrivals));
    },
  });
  const against = (name: string, peer: number[], target?: Target) => compare(times.pawl, name, peer, 'ms', target);
  return [
    { measure: 'A sandboxed step that appends to a file, local mode', ...against('Codex', times.codex, atMost(0.5)) },
    { measure: 'The same step, against Codex with no login shell', ...against('Codex', times.plainCodex) },
    { measure: 'The same step, against the floor', ...against('floor', times.floor) },
  ];
};

export const cold: Row = async (model, isQuick) => {
  const workspace = newRepository();
  async function timeAnswer(agent: Agent) {
    const { prompt, arrivals } = model.expectTurn(() => undefined);
    const ms = await agent({ prompt, workspace });
    assert.equal(arrivals.length, 1, 'The model must be asked once.');
    return ms;
  }

  const used = { pawl: localPawl(model), withDev: await pawlWithDev(model), codex: codex(model) };
  for (const agent of Object.values(used)) await timeAnswer(agent);
  const { usedPawl, withDev, usedCodex, newPawl, newCodex, sdk } = await interleave(isQuick ? 3 : 9, {
    usedPawl: () => timeAnswer(used.pawl),
    withDev: () => timeAnswer(used.withDev),
    sdk: () => timeRun(['--eval', "require('@temporalio/worker')"], { env: newUser(), cwd: PACKAGE }),
    usedCodex: () => timeAnswer(used.codex),
    newPawl: () => timeAnswer(localPawl(model)),
    newCodex: () => timeAnswer(codex(model)),
  });
  return [
    { measure: 'A whole cold `pawl run` with no tool call', ...compare(usedPawl, 'Codex', usedCodex, 'ms', atMost(4)) },
    { measure: 'The same, while `pawl dev` runs', ...compare(withDev, 'Codex', usedCodex, 'ms', atMost(2)) },
    { measure: 'The same, as the first run in an empty home', ...compare(newPawl, 'Codex', newCodex, 'ms') },
    { measure: "Node loading Temporal's SDK, and nothing else", ...compare(sdk, 'Codex', usedCodex, 'ms') },
  ];
};

export const long: Row = async (model, isQuick) => {
  const { rounds, warmUp, lateStep, width } = isQuick
    ? { rounds: 1, warmUp: 10, lateStep: 60, width: 10 }
    : { rounds: 3, warmUp: 200, lateStep: 1000, width: 40 };
  const cluster = await startCluster(model);
  // In a new process the early steps are slow, which would hide growth.
  await cluster.run(appendingTurn(model, newRepository(), warmUp));

  const windowFrom = (first: number) => ({ first, raw: [] as number[], net: [] as number[], body: [] as Buffer[] });
  const [early, late] = [windowFrom(10), windowFrom(lateStep)];
  for (let round = 0; round < rounds; round++) {
    const turn = appendingTurn(model, newRepository(), lateStep + width, (number, body) => {
      for (const window of [early, late]) if (number === window.first + width / 2) window.body = body;
    });
    await cluster.run(turn);
    const durations = turn.finish();
    for (const { first, raw, net, body } of [early, late]) {
      const ms = mean(durations.slice(first - 1, first - 1 + width));
      raw.push(ms);
      net.push(ms - (await timeToSend(model, body, turn.prompt)));
    }
  }
  const measure = `Step ${figure(late.first)}, the time to send the prompt aside`;
  return [
    { measure, ...compare(late.net, `step ${early.first}`, early.net, 'ms', atMost(1.2)) },
    { measure: 'The same, with nothing set aside', ...compare(late.raw, `step ${early.first}`, early.raw, 'ms') },
  ];
};

/** The milliseconds that a bare client needs to serialise this request, post it to the model and read the answer. */
async function timeToSend(model: Model, chunks: Buffer[], oldPrompt: string): Promise<number> {
  const sends = 21;
  const { prompt } = model.expectTurn((number) => (number < sends ? 'true' : undefined));
  const body: unknown = JSON.parse(Buffer.concat(chunks).toString().replace(oldPrompt, prompt));
  const times = [];
  while (times.length < sends) {
    const started = performance.now();
    const sent = request(`${model.url}/responses`, { method: 'POST' }).end(JSON.stringify(body));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    await once(response.resume(), 'end');
    times.push(performance.now() - started);
  }
  return median(times);
}

export const repository: Row = async (model, isQuick) => {
  const { rounds, steps } = isQuick ? { rounds: 1, steps: 15 } : { rounds: 5, steps: 50 };
  const [few, many] = [50, isQuick ? 5000 : 50_000];
  function inRepositoryOf(files: number) {
    const [agent, workspace] = [localPawl(model), newRepository(files)];
    return () => timeSteps(model, agent, workspace, steps);
  }
  const { large, small } = await interleave(rounds, { large: inRepositoryOf(many), small: inRepositoryOf(few) });
  function sideBySide(time: 'stepMs' | 'wholeMs', target?: Target) {
    const timesOf = (runs: typeof large) => runs.map((run) => run[time]);
    return compare(timesOf(large), `${few} files`, timesOf(small), 'ms', target);
  }
  return [
    { measure: `A step in a repository of ${figure(many)} files`, ...sideBySide('stepMs', atMost(1.5)) },
    { measure: `The whole run of ${WARM_UP_STEPS + steps} steps there`, ...sideBySide('wholeMs') },
  ];
};
