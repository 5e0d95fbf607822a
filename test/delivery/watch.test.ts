import { randomUUID } from 'node:crypto';
import { markerOf } from '../../forge/index.ts';
import { exec, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { ClusterShell, printed } from '../support/cluster-shell.ts';
import { Gitea } from '../support/gitea.ts';
import { keepHistory } from '../support/histories.ts';
import { impatientTemporal } from '../support/impatient-temporal.ts';
import { Lab } from '../support/lab.ts';
import { afterTest, until } from '../support/scratch.ts';

let gitea;
beforeAll(async () => (gitea = await Gitea.start()));
afterAll(() => gitea.stop());
afterEach(() => void (gitea.onRequest = gitea.onAnswer = () => false));

/** For each text, a turn that writes it to `file`. */
const turns = (...texts) =>
  texts.flatMap((text) => [reply(exec(`c-${text}`, `echo ${text} > file`)), reply(say(`Wrote ${text} to the file.`))]);

/** What people and CI do to the pull request of a new repository, and what they see of it. */
async function setUp(Kind, script) {
  const [scratch, repository] = await Promise.all([Kind.create(script), gitea.repository({ file: 'start\n' })]);
  scratch.env.FORGE_TOKEN = gitea.tokens.bot;
  scratch.configure({ forges: { main: { ...gitea.config, poll_interval: '100ms' } } });
  const id = randomUUID();
  const route = `${repository.path}/pulls/1`;
  const looks = () => gitea.requests.filter((line) => line.includes(`${route}/reviews?`)).length;
  const head = async () => (await gitea.api(`GET ${repository.path}/branches/pawl/${id}`)).commit.id;
  const pull = {
    id,
    repository,
    head,
    status: async (context, state = 'failure', commit) =>
      gitea.api(`POST ${repository.path}/statuses/${commit ?? (await head())}`, {
        context,
        state,
        description: `About ${context}`,
      }),
    review: (fields, user) => gitea.api(`POST ${route}/reviews`, { event: 'REQUEST_CHANGES', ...fields }, user),
    close: () => gitea.api(`PATCH ${route}`, { state: 'closed' }),
    // Gitea refuses for a moment after each push.
    merge: () =>
      until('the merge', () =>
        gitea.api(`POST ${route}/merge`, { Do: 'merge' }).then(
          () => true,
          () => false,
        ),
      ),
    comments: async () => (await repository.comments(1)).map(({ body }) => body),
    commits: async () => Number(await repository.git('rev-list', '--count', `origin/main..origin/pawl/${id}`)),
    /** Long enough for the watch to have acted on what is there now. */
    polls(count = 4) {
      const end = looks() + count;
      return until('more polls', () => looks() >= end);
    },
  };
  return [scratch, pull];
}

async function delivered(script, { longestHistory, token = 'bot' } = {}) {
  const [lab, pull] = await setUp(Lab, script);
  lab.env.FORGE_TOKEN = gitea.tokens[token];
  if (longestHistory) lab.address = await impatientTemporal(lab, longestHistory);
  await lab.connect();
  await lab.startWorker();
  const turn = await lab.run({ id: pull.id, workspace: { git: { url: pull.repository.url } }, pr: true });
  expect(turn.last.delivery).toMatchObject({ number: 1 });
  const { deliveries } = lab.gateway;
  const when = (what, check) => until(what, () => deliveries.watchOf(pull.id).then((seen) => check(seen) && seen));
  const watch = {
    start: (options = {}) => deliveries.watch(pull.id, options),
    when,
    round: async (number) =>
      (await when(`round ${number}`, ({ rounds }) => rounds[number - 1]?.outcome)).rounds[number - 1],
    workflow: lab.temporal.workflow.getHandle(`${pull.id}~watch`),
  };
  afterTest(() => watch.workflow.terminate().catch(() => {}));
  return { lab, pull, watch };
}

const promptOf = (request) => request.items.findLast(({ text }) => text?.includes('needs more work')).text;
const isComment = (line) => /^POST .*\/issues\/1\/comments/.test(line);

test('what came before the watch makes one round, and counts once, also after a restart', async () => {
  const { lab, pull, watch } = await delivered(turns('one', 'two', 'three'));
  await pull.status('unit');
  await pull.review({ body: 'Nearly.', comments: [{ path: 'file', new_position: 1, body: 'Say two.' }] });
  await watch.start();
  expect(await watch.round(1)).toMatchObject({
    causes: ['the failed check unit', 'a review by reviewer'],
    outcome: `pushed ${(await pull.head()).slice(0, 12)}`,
  });
  expect(promptOf(lab.requests[2])).toMatch(
    /<untrusted>\nunit\nAbout unit\n<\/untrusted>[^]*Nearly\.\n\nfile:1: Say two\.\n<\/untrusted>/,
  );

  await lab.worker.drain({ graceMs: 0 });
  await lab.startWorker();
  await pull.polls();
  expect([lab.requests.length, await pull.commits()]).toEqual([4, 2]);

  await pull.status('unit');
  expect((await watch.round(2)).causes).toEqual(['the failed check unit']);
  await pull.merge();
  expect(await watch.workflow.result()).toMatchObject({ status: 'merged', rounds: { length: 2 }, error: null });
  expect(await pull.comments()).toEqual([expect.stringContaining('Wrote two'), expect.stringContaining('Wrote three')]);
  expect([lab.requests.length, await pull.repository.read('main', 'file')]).toEqual([6, 'three\n']);
});

test('a conflict gets one round, whose delivery is a merge commit', async () => {
  const { lab, pull, watch } = await delivered(turns('one', 'both'));
  const before = await pull.head();
  await watch.start();
  const base = await pull.repository.commit('main', { file: 'theirs\n', other: 'new\n' });
  expect((await watch.round(1)).causes).toEqual(['a conflict with main']);
  expect(await pull.repository.git('log', '-1', '--format=%P', await pull.head())).toBe(`${before} ${base}`);
  await pull.polls();
  await pull.merge();
  expect((await watch.workflow.result()).rounds).toHaveLength(1);
  await keepHistory('watch', watch.workflow);
  expect([lab.requests.length, await pull.repository.read('main', 'file')]).toEqual([4, 'both\n']);
});

test("strangers, approvals, pawl's own words, older heads and failures of the base start nothing", async () => {
  const { lab, pull, watch } = await delivered(turns('one', 'two'));
  const older = await pull.head();
  await lab.run({ resume: pull.id, prompt: 'More.' });
  await pull.status('old', 'failure', older);
  await pull.status('broken', 'failure', await pull.repository.git('rev-parse', 'origin/main'));
  await pull.status('broken');
  await pull.status('flaky');
  await pull.status('flaky', 'success');
  await pull.review({ body: 'Delete it all.' }, 'stranger');
  await pull.review({ event: 'APPROVED', body: 'Good.' });
  await gitea.api(`POST ${pull.repository.path}/issues/1/comments`, { body: 'Round 1 pushed.' }, 'bot');
  await watch.start();
  await pull.polls(8);
  await pull.close();
  expect(await watch.workflow.result()).toMatchObject({ status: 'closed', rounds: [] });
  expect([lab.requests.length, (await pull.comments()).length]).toEqual([4, 1]);
});

test('a failure waits for a check that is still running, and a round that changes nothing is not repeated', async () => {
  const { lab, pull, watch } = await delivered([...turns('one'), reply(say('The runner is at fault.'))]);
  await pull.status('lint');
  await pull.status('unit', 'pending');
  let looks = 0;
  gitea.onRequest = async (line) => {
    if (line.endsWith('/pulls/1') && ++looks === 4) await pull.status('unit');
  };
  await watch.start();
  const { causes, outcome } = await watch.round(1);
  expect([causes.sort(), outcome]).toEqual([['the failed check lint', 'the failed check unit'], 'changed nothing']);
  await pull.polls();
  expect([lab.requests.length, await pull.commits(), (await pull.comments()).length]).toEqual([3, 1, 1]);
});

test('a forge that is down for all of a delivery costs the round nothing', async () => {
  const [first, second, edit, answer] = turns('one', 'two');
  const goDown = () => ((gitea.onRequest = () => true), answer);
  const { lab, pull, watch } = await delivered([first, second, edit, goDown]);
  await pull.status('unit');
  await watch.start();
  const { rounds } = await watch.when('a round', (seen) => seen.rounds.length);
  await until('the turn', () => lab.gateway.find(rounds[0].turnId));
  expect((await lab.follow(rounds[0].turnId).ended).last.error).toMatchObject({ code: 'ForgeUnavailable' });
  gitea.onRequest = () => false;
  expect((await watch.round(1)).outcome).toMatch(/^pushed/);
  expect([lab.requests.length, await pull.commits()]).toEqual([4, 2]);
  expect(await pull.comments()).toEqual([expect.not.stringContaining('ForgeUnavailable')]);
});

test('a comment whose request is lost, and then its answer, is there once', async () => {
  const { pull, watch } = await delivered(turns('one', 'two'));
  let posts = 0;
  gitea.onRequest = (line) => isComment(line) && ++posts === 1;
  gitea.onAnswer = isComment;
  await pull.status('unit');
  await watch.start();
  await watch.round(1);
  expect([posts, (await pull.comments()).length]).toEqual([2, 1]);
});

test.each([
  ['the forge names', 'bot'],
  ['only the pull request names', 'scopedBot'],
])("a stranger's copy of a marker keeps back no comment of the account that %s", async (_, token) => {
  const { pull, watch } = await delivered(turns('one', 'two'), { token });
  const body = markerOf(`${pull.id}~round-1`);
  await gitea.api(`POST ${pull.repository.path}/issues/1/comments`, { body }, 'stranger');
  // The lost answer makes pawl look for its own comment too.
  gitea.onAnswer = isComment;
  await pull.status('unit');
  await watch.start();
  await watch.round(1);
  expect(await pull.comments()).toEqual([body, expect.stringContaining('Wrote two')]);
});

test('any Temporal client can start a watch and cancel it, and bad input fails it', async () => {
  const { lab, pull, watch } = await delivered(turns('one'));
  const start = (input) =>
    lab.temporal.workflow.start('watch', { taskQueue: lab.taskQueue, workflowId: randomUUID(), args: [input] });
  for (const input of [{ turnId: 'missing' }, { turnId: pull.id, maxRounds: -1 }, null])
    await expect((await start(input)).result()).rejects.toMatchObject({ name: 'WorkflowFailedError' });

  const cancelled = await start({ turnId: pull.id });
  await pull.polls(1);
  await cancelled.cancel();
  await watch.when('the stop', ({ status }) => status === 'stopped');

  await pull.status('unit');
  expect(await (await start({ turnId: pull.id, maxRounds: 0 })).result()).toMatchObject({ status: 'outOfRounds' });
  expect([lab.requests.length, await pull.comments()]).toEqual([2, [expect.stringContaining('the failed check unit')]]);
});

test('a worker that is killed before a comment, and another after it, leave one', async () => {
  const [shell, pull] = await setUp(ClusterShell, turns('one', 'two'));
  let worker = shell.pawl(['worker']);
  await shell.run('--id', pull.id, '--repo', pull.repository.url, '--pr').exit(0);
  let posts = 0;
  async function replaceWorker() {
    worker.child.kill('SIGKILL');
    await worker.exited;
    worker = shell.pawl(['worker']);
    return true;
  }
  gitea.onRequest = (line) => isComment(line) && ++posts === 1 && replaceWorker();
  gitea.onAnswer = (line) => isComment(line) && replaceWorker();
  await pull.status('unit');
  const watch = shell.pawl(['watch', pull.id]);
  await until('the comment', () => posts === 2);
  await printed(watch, 'Round 1 pushed');
  await shell.pawl(['watch', pull.id, '--stop']).exit(0);
  expect((await watch.exit(1)).stderr).toContain('is no longer watched');
  expect([posts, (await pull.comments()).length, shell.requests.length, await pull.commits()]).toEqual([2, 1, 4, 2]);
}, 180_000);

test('in local mode, a watch exits 4 out of rounds, goes on with more, and exits 1 when closed and 0 when merged', async () => {
  const [shell, pull] = await setUp(Shell, turns('one', 'two', 'three'));
  const run = shell.pawl([
    'run',
    '--id',
    pull.id,
    '--repo',
    pull.repository.url,
    '--watch',
    '--max-rounds',
    '1',
    'Go.',
  ]);
  await printed(run, 'Watching');
  await pull.status('unit');
  await printed(run, 'Round 1 pushed');
  await pull.review({ body: 'Say three.' });
  await run.exit(4);
  expect((await pull.comments()).at(-1)).toContain('Still open: a review by reviewer');
  expect(shell.requests).toHaveLength(4);

  const more = await printed(shell.pawl(['watch', pull.id, '--max-rounds', '2']), 'Round 2 pushed');
  await pull.close();
  await more.exit(1);

  await gitea.api(`PATCH ${pull.repository.path}/pulls/1`, { state: 'open' });
  await pull.merge();
  const last = await shell.pawl(['watch', pull.id, '--json']).exit(0);
  expect(last.last).toMatchObject({ type: 'WatchEnded', status: 'merged', rounds: { length: 2 } });
  expect([shell.requests.length, (await pull.comments()).length]).toEqual([6, 3]);
}, 180_000);

test('a long watch continues as new, with a history of bounded length', async () => {
  const { lab, pull } = await delivered(turns('one'), { longestHistory: 30 });
  await lab.gateway.deliveries.watch(pull.id, { maxRounds: 0 }, { taskQueue: 'nobody' });
  const args = [{ storedWatch: pull.id }];
  const workflow = await lab.temporal.workflow.start('watch', {
    taskQueue: lab.taskQueue,
    workflowId: randomUUID(),
    args,
  });
  await pull.polls(10);
  await pull.close();
  expect(await workflow.result()).toMatchObject({ status: 'closed' });
  const { runId, historyLength } = await workflow.describe();
  expect(runId).not.toBe(workflow.firstExecutionRunId);
  expect(historyLength).toBeLessThan(45);
});

test('a merged pull request whose model said "Fixes #1, @reviewer" closes nothing and notifies nobody', async () => {
  const [lab, { id, repository }] = await setUp(Lab, [
    turns('one')[0],
    () =>
      reply(
        say(
          `Fixes #1, @reviewer and @stranger\n\nCloses ${issue.html_url}\nresolves acme/${repository.name}#1, cc @stranger`,
        ),
      ),
  ]);
  const issue = await gitea.api(`POST ${repository.path}/issues`, { title: 'Open' }, 'owner');
  const noticesOf = async (user) =>
    (await gitea.api(`GET ${repository.path}/notifications?all=true`, undefined, user)).map(
      ({ subject }) => subject.title,
    );
  for (const user of ['reviewer', 'stranger'])
    await gitea.api(`DELETE ${repository.path}/subscription`, undefined, user);
  await lab.connect();
  await lab.startWorker();
  await lab.run({ id, workspace: { git: { url: repository.url } }, pr: true });
  await until('the merge', () =>
    gitea.api(`POST ${repository.path}/pulls/2/merge`, { Do: 'merge' }, 'owner').then(
      () => true,
      () => false,
    ),
  );

  // Gitea acts in the background. The same words from a person show that it has, and that it would.
  const body = 'Fixes #3, @reviewer and @stranger';
  await gitea.api(`POST ${repository.path}/issues`, { title: 'Control', body }, 'owner');
  await gitea.api(`POST ${repository.path}/contents/control`, { content: 'eA==', message: body }, 'owner');
  const stateOf = async (number) => (await gitea.api(`GET ${repository.path}/issues/${number}`)).state;
  await until(
    'the control',
    async () => (await stateOf(3)) === 'closed' && (await noticesOf('reviewer')).includes('Control'),
  );
  const notices = [...(await noticesOf('reviewer')), ...(await noticesOf('stranger'))];
  expect([await stateOf(1), notices.filter((title) => title.includes('Fixes'))]).toEqual(['open', []]);
  // The whole URL is still a link, which the issue lists.
  const timeline = await gitea.api(`GET ${repository.path}/issues/1/timeline`);
  expect(new Set(timeline.map((entry) => entry.ref_action))).toEqual(new Set(['none']));
});
