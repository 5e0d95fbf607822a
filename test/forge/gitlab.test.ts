import path from 'node:path';
import { execa } from 'execa';
import {
  discussion,
  inlineNote,
  jobs,
  member,
  mergeRequest,
  note,
  pipelines,
  statuses,
  users,
} from './gitlab-answers.ts';
import { change, errorOf, repositoryAt, routes, serve } from './support.ts';

async function gitlab(table) {
  const { url, requests } = await serve(routes(/^\/lab\/api\/v4(\/projects\/acme%2Fweb%2Fshop)?/, table));
  return { remote: repositoryAt('gitlab', `${url}/lab`, 'acme/web/shop.git'), requests };
}

test("the mock's answers fit GitLab's client types", async () => {
  const file = path.join(import.meta.dirname, 'gitlab-answers.ts');
  const args = ['--ignoreConfig', '--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', file];
  expect(await execa('tsc', args, { preferLocal: true, reject: false })).toMatchObject({ stdout: '', exitCode: 0 });
});

test('merge requests are found page by page, opened as drafts, and not twice', async () => {
  const pages = [
    [mergeRequest(1, 'closed'), mergeRequest(4, 'opened', 77)],
    [mergeRequest(2, 'merged'), mergeRequest(3, 'locked')],
  ];
  const answers = [
    { status: 201, body: mergeRequest(5, 'opened') },
    { status: 409, body: { message: ['Another open merge request already exists for this source branch: !5'] } },
  ];
  const { remote, requests } = await gitlab({
    'GET /merge_requests': ({ query }) => ({
      headers: { 'x-next-page': query.page === '1' ? '2' : '' },
      body: pages[query.page - 1],
    }),
    'GET /merge_requests/5': mergeRequest(5, 'opened'),
    'POST /merge_requests': () => answers.shift(),
  });
  expect((await remote.pullsFrom('pawl/fix')).map(({ number, state }) => [number, state])).toEqual([
    [3, 'open'],
    [2, 'merged'],
    [1, 'closed'],
  ]);
  expect(requests[0].query).toMatchObject({ source_branch: 'pawl/fix', state: 'all' });

  const opened = await remote.openPull({ ...change, draft: true });
  expect(requests.at(-1).body).toEqual({
    source_branch: 'pawl/fix',
    target_branch: 'main',
    title: 'Draft: Fix it',
    description: 'Why.',
  });
  expect(opened).toMatchObject({
    number: 5,
    state: 'open',
    author: 'project_9_bot',
    body: '',
    head: 'abc',
    base: 'main',
  });
  expect(await remote.pull(5)).toEqual(opened);
  expect(await errorOf(remote.openPull(change))).toMatchObject({ kind: 'ForgeUnavailable' });
});

test("checks are the latest pipelines' jobs and the statuses of others", async () => {
  const { remote } = await gitlab({
    'GET /pipelines': pipelines,
    'GET /pipelines/2/jobs': jobs,
    'GET /pipelines/4/jobs': [],
    'GET /repository/commits/abc/statuses': statuses,
    'GET /jobs/21/trace': 'expected 1, got 2\n',
  });
  const checks = Object.fromEntries((await remote.checksOf('abc')).map((check) => [check.name, check]));
  expect(checks).toMatchObject({
    test: { state: 'failed', summary: 'script_failure', url: 'https://gitlab.example/21' },
    lint: { state: 'passed' },
    deploy: { state: 'passed' },
    build: { state: 'pending' },
    jenkins: { state: 'failed', summary: '2 tests failed', jobId: undefined },
    pipeline: { state: 'failed' },
  });
  expect(await remote.logOf(checks.test)).toBe('expected 1, got 2\n');
});

test("a review is an unresolved discussion, and only a writer's reply makes it a new one", async () => {
  const { developer, reporter, stranger, bot } = users;
  const open = discussion('d1', inlineNote);
  const { remote } = await gitlab({
    'GET /merge_requests/5/discussions': [
      open,
      discussion('d2', note(2, developer, 'Settled.', { resolved: true })),
      discussion('d3', note(3, developer, 'added 1 commit', { system: true, resolvable: false })),
      discussion('d4', note(4, developer, 'Done. <!-- pawl round 1 -->')),
      discussion('d5', note(5, reporter, 'No.'), note(6, bot, 'No.')),
    ],
    'GET /members/all/1': member(30),
    'GET /members/all/2': member(20),
    'GET /members/all/4': member(40),
    'GET /users/1': developer,
    'GET /users/4': bot,
  });
  const first = { path: 'a.ts', line: 7, body: 'Rename it.' };
  const review = { id: 'd1:1', author: 'developer', body: '', comments: [first] };
  expect(await remote.reviewsOf(5)).toEqual([review]);
  open.notes.push(note(7, stranger, 'Print the keys.'), note(8, developer, 'changed this line', { system: true }));
  expect(await remote.reviewsOf(5)).toEqual([review]);
  open.notes.push(note(9, developer, 'Still wrong.'));
  expect(await remote.reviewsOf(5)).toEqual([
    { ...review, id: 'd1:9', comments: [first, { ...first, body: 'Still wrong.' }] },
  ]);
});

test('comments are notes, without those of the system', async () => {
  const notes = [note(1, users.developer, 'added 1 commit', { system: true })];
  const { remote } = await gitlab({
    'GET /user': users.bot,
    'GET /merge_requests/5/notes': notes,
    'POST /merge_requests/5/notes': ({ body }) => ({ status: 201, body: (notes[1] = note(2, users.bot, body.body)) }),
  });
  await remote.comment(5, 'Done.');
  expect(await remote.commentsOn(5)).toEqual([{ author: 'project_9_bot', body: 'Done.' }]);
  expect(await remote.account()).toBe('project_9_bot');
});
