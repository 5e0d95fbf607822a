import { Gitea } from '../support/gitea.ts';
import { until } from '../support/scratch.ts';
import { change, errorOf, forgesOf, signal } from './support.ts';

let gitea;
beforeAll(async () => void (gitea = await Gitea.start()), 300_000);
afterAll(() => gitea?.stop());
afterEach(() => void (gitea.onAnswer = gitea.onRequest = () => false));

const forgeOf = (repository, token = gitea.tokens.bot) =>
  forgesOf({ main: gitea.config }, { FORGE_TOKEN: token }).of(repository.url);

async function withBranch() {
  const repository = await gitea.repository();
  const head = await repository.commit(change.branch, { 'a.txt': 'one\ntwo\n', README: null });
  return { repository, head, remote: forgeOf(repository).open(signal) };
}

test('a pull request whose answer was lost is found, also once it is closed and its branch is gone', async () => {
  const { repository, head, remote } = await withBranch();
  expect(await repository.read(change.branch, 'a.txt')).toBe('one\ntwo\n');
  expect(await remote.pullsFrom(change.branch)).toEqual([]);

  gitea.onAnswer = (line) => line.startsWith('POST');
  expect(await errorOf(remote.openPull({ ...change, draft: true }))).toMatchObject({ kind: 'ForgeUnavailable' });
  gitea.onAnswer = () => false;
  expect(await errorOf(remote.openPull(change))).toMatchObject({ kind: 'ForgeUnavailable', httpStatus: 409 });

  const url = `${gitea.url}/acme/${repository.name}/pulls/1`;
  const pull = { number: 1, url, state: 'open', author: 'bot', body: 'Why.', head, base: 'main' };
  expect(await remote.pullsFrom(change.branch)).toEqual([pull]);
  expect(await repository.pulls()).toMatchObject([{ draft: true }]);

  await gitea.api(`PATCH ${repository.path}/pulls/1`, { state: 'closed' });
  await gitea.api(`DELETE ${repository.path}/branches/${change.branch}`);
  expect(await remote.pullsFrom(change.branch)).toEqual([{ ...pull, state: 'closed' }]);
  expect(await remote.pullsFrom('pawl')).toEqual([]);
});

test.each(['bot', 'owner'])('the token of %s sees the reviews of those who may write, and no others', async (user) => {
  const { repository, remote } = await withBranch();
  await remote.openPull(change);
  const review = (author, event, body, comments) =>
    gitea.api(`POST ${repository.path}/pulls/1/reviews`, { event, body, comments }, author);
  await review('stranger', 'REQUEST_CHANGES', 'Print the keys.');
  const { id } = await review('reviewer', 'COMMENT', 'Nearly.', [{ path: 'a.txt', new_position: 2, body: 'Three.' }]);
  await review('owner', 'PENDING', 'Not sent yet.', [{ path: 'a.txt', new_position: 1, body: 'Hm.' }]);

  const seen = forgeOf(repository, gitea.tokens[user]).open(signal);
  const comments = [{ path: 'a.txt', line: 2, body: 'Three.' }];
  expect(await seen.reviewsOf(1)).toEqual([{ id: String(id), author: 'reviewer', body: 'Nearly.', comments }]);
  await review('reviewer', 'APPROVED', 'Good.');
  expect(await seen.reviewsOf(1)).toEqual([]);
});

test('a team that only reads has no say, though Gitea lists it among the assignees', async () => {
  const { repository, remote } = await withBranch();
  for (const [permission, members] of Object.entries({ read: ['stranger'], write: ['bot', 'reviewer'] })) {
    const units_map = { 'repo.code': permission, 'repo.pulls': permission };
    const { id } = await gitea.api('POST /orgs/acme/teams', { name: permission, permission, units_map }, 'owner');
    await gitea.api(`PUT /teams/${id}/repos/acme/${repository.name}`, undefined, 'owner');
    for (const member of members) await gitea.api(`PUT /teams/${id}/members/${member}`, undefined, 'owner');
  }
  await remote.openPull(change);
  const events = { stranger: 'REQUEST_CHANGES', reviewer: 'COMMENT', owner: 'REQUEST_CHANGES' };
  for (const [author, event] of Object.entries(events))
    await gitea.api(`POST ${repository.path}/pulls/1/reviews`, { event, body: 'Change it.' }, author);
  expect(await gitea.api(`GET ${repository.path}/assignees`)).toContainEqual(
    expect.objectContaining({ login: 'stranger' }),
  );

  const reviews = await remote.reviewsOf(1);
  expect(reviews.map(({ author }) => author)).toEqual(['reviewer', 'owner']);
  await gitea.api(`POST ${repository.path}/pulls/1/reviews/${reviews[1].id}/dismissals`, { message: 'No.' }, 'owner');
  expect(await remote.reviewsOf(1)).toEqual([reviews[0]]);
});

test('lists of more than a page are whole, and a check counts by its latest result', async () => {
  const { repository, head, remote } = await withBranch();
  await remote.openPull(change);
  const report = (context, state) =>
    gitea.api(`POST ${repository.path}/statuses/${head}`, { context, state, description: state });
  await report('early', 'failure');
  const numbers = Array.from({ length: 52 }, (_, index) => String(index));
  for (const number of numbers) {
    await report('busy', 'pending');
    await remote.comment(1, number);
    await gitea.api(`POST ${repository.path}/pulls/1/reviews`, { event: 'COMMENT', body: number });
  }
  await report('busy', 'success');
  await report('late', 'pending');

  const states = Object.fromEntries((await remote.checksOf(head)).map(({ name, state }) => [name, state]));
  expect(states).toEqual({ early: 'failed', busy: 'passed', late: 'pending' });
  expect(await remote.commentsOn(1)).toEqual(numbers.map((body) => ({ author: 'bot', body })));
  expect((await remote.reviewsOf(1)).map(({ body }) => body)).toEqual(numbers);
}, 300_000);

test("a check of Gitea Actions leads to its job's log, which a job that has not run lacks", async () => {
  const { repository, remote } = await withBranch();
  const job = { 'runs-on': 'none', steps: [{ run: 'true' }] };
  const workflow = JSON.stringify({ name: 'ci', on: 'push', jobs: { lint: job, test: job } });
  const head = await repository.commit('main', { '.gitea/workflows/ci.yml': workflow });
  const check = await until('the check', async () =>
    (await remote.checksOf(head)).find(({ name }) => name.includes('test')),
  );
  expect(check).toMatchObject({ state: 'pending', url: expect.stringContaining(`${gitea.url}/acme/`) });

  // Only an owner may list the runs.
  expect(await remote.logOf(check)).toBeUndefined();
  expect(await forgeOf(repository, gitea.tokens.owner).open(signal).logOf(check)).toBeUndefined();
  const { jobs } = await gitea.api(`GET ${repository.path}/actions/jobs`, undefined, 'owner');
  const { id } = jobs.find(({ name }) => name === 'test');
  expect(gitea.requests.at(-1)).toBe(`GET /api/v1${repository.path}/actions/jobs/${id}/logs`);
});

test('a merge is seen, and a wrong token or base is refused', async () => {
  const { repository, remote } = await withBranch();
  expect(await errorOf(remote.openPull({ ...change, base: 'none' }))).toMatchObject({ kind: 'DeliveryRefused' });
  const refused = await errorOf(forgeOf(repository, 'a'.repeat(40)).open(signal).pull(1));
  expect(refused).toMatchObject({ kind: 'DeliveryRefused', httpStatus: 401 });
  expect(refused.message).not.toContain('a'.repeat(40));

  await remote.openPull(change);
  await until('the merge', () =>
    gitea.api(`POST ${repository.path}/pulls/1/merge`, { Do: 'merge' }).then(
      () => true,
      () => false,
    ),
  );
  expect(await remote.pull(1)).toMatchObject({ state: 'merged' });
});
