import { generateKeyPairSync } from 'node:crypto';
import { startPrism } from './prism.ts';
import { change, forgesOf, serve, signal, TOKEN } from './support.ts';

describe.each(['api.github.com', 'ghes-3.17'])('the description %s', (description) => {
  let prism;
  beforeAll(async () => void (prism = await startPrism(description)), 600_000);
  afterAll(() => prism?.stop());

  /** `edits` changes the example of the route that ends so. The rest comes as GitHub published it. */
  async function relayed(edits = {}, keys: object = { token_env: 'TOKEN' }, env: object = { TOKEN }) {
    const { url, requests } = await serve(async ({ method, path, query, headers, body }) => {
      const edit = Object.entries(edits).find(([end]) => path.endsWith(end))?.[1] ?? ((example) => example);
      if (path === '/api/graphql') return { body: edit({}) };
      const sent = { accept: headers.accept, ...(body && { 'content-type': headers['content-type'] }) };
      const target = `${prism.url}${path.replace('/api/v3', '')}?${new URLSearchParams(query).toString()}`;
      const response = await fetch(target, { method, headers: sent, body: JSON.stringify(body), redirect: 'manual' });
      // Prism's `Link` and `Location` are examples too, and lead to GitHub itself.
      if (response.status === 302) return { body: 'the log' };
      const example = await response.json();
      return { status: response.status, body: response.ok ? edit(example) : example };
    });
    const forge = forgesOf({ main: { kind: 'github', url, ...keys } }, env).of(`${url}/octocat/Hello-World`);
    return { forge, remote: forge.open(signal), requests };
  }

  test('refuses a request that breaks it', async () => {
    const { remote } = await relayed();
    await expect(remote.openPull({ ...change, draft: 'yes' })).rejects.toThrow(/422/);
  });

  test('pull requests and comments', async () => {
    const fromFork = (pull) => ({ ...pull, number: 2000, head: { ...pull.head, repo: { id: 5 } } });
    const { remote, requests } = await relayed({
      '/pulls': (pulls) => (pulls.length ? [...pulls, fromFork(pulls[0])] : pulls),
    });
    const pull = { number: 1347, author: 'octocat', base: 'master', head: '6dcb09b5b57875f334f61aebed695e2e4193db5e' };
    expect(await remote.pullsFrom('new-topic')).toMatchObject([pull]);
    expect(await remote.pull(1347)).toMatchObject({ ...pull, state: 'merged' });
    expect(await remote.openPull({ ...change, draft: true })).toMatchObject(pull);
    await remote.comment(1347, 'Done.');
    expect(await remote.commentsOn(1347)).toEqual([{ author: 'octocat', body: 'Me too' }]);
    expect(await remote.account()).toBe('octocat');
    expect(requests[0].query).toMatchObject({ head: 'octocat:new-topic', state: 'all' });
    expect(requests[2].body).toMatchObject({ head: 'pawl/fix', draft: true });
  });

  test('check runs, statuses and logs', async () => {
    const job = (run, id, conclusion) => ({
      ...run,
      id,
      name: 'test',
      conclusion,
      app: { slug: 'github-actions' },
      check_suite: { id },
    });
    const { remote } = await relayed({
      '/check-runs': ({ check_runs: [run] }) => ({
        check_runs: [run, job(run, 11, 'failure'), job(run, 12, 'cancelled'), job(run, 13, 'timed_out')],
      }),
      // 12 is a later run of 11's workflow, and 13 is another workflow's job of the same name.
      '/actions/runs': ({ workflow_runs: [run] }) => ({
        workflow_runs: [11, 12, 13].map((id) => ({ ...run, check_suite_id: id, workflow_id: id === 13 ? 2 : 1 })),
      }),
    });
    const checks = await remote.checksOf('abc');
    expect(checks.map(({ name, state, jobId }) => [name, state, jobId])).toEqual([
      ['mighty_readme', 'passed', undefined],
      ['test', 'passed', '12'],
      ['test', 'failed', '13'],
      ['continuous-integration/jenkins', 'passed', undefined],
      ['security/brakeman', 'passed', undefined],
    ]);
    expect([await remote.logOf(checks[0]), await remote.logOf(checks[2])]).toEqual([undefined, 'the log']);
  });

  test('reviews of people who may write, without what is resolved, dismissed or approved since', async () => {
    const by = (review, id, login, state, type = 'User') => ({
      ...review,
      id,
      state,
      user: { ...review.user, login, type },
    });
    const threads = {
      pageInfo: { hasNextPage: false, endCursor: null },
      nodes: [{ isResolved: true, comments: { nodes: [{ fullDatabaseId: '2' }] } }],
    };
    const { remote } = await relayed({
      '/reviews': ([review]) => [
        by(review, 1, 'octocat', 'CHANGES_REQUESTED'),
        by(review, 2, 'octocat', 'DISMISSED'),
        by(review, 3, 'stranger', 'CHANGES_REQUESTED'),
        by(review, 4, 'helper[bot]', 'COMMENTED', 'Bot'),
        by(review, 5, 'content', 'CHANGES_REQUESTED'),
        by(review, 6, 'content', 'APPROVED'),
      ],
      '/stranger/permission': (example) => ({ ...example, permission: 'read' }),
      '/comments': ([comment]) =>
        [1, 2].map((id) => ({ ...comment, id, in_reply_to_id: undefined, pull_request_review_id: 1 })),
      '/graphql': () => ({ data: { repository: { pullRequest: { reviewThreads: threads } } } }),
    });
    const comments = [{ path: 'file1.txt', line: 2, body: 'Great stuff!' }];
    expect(await remote.reviewsOf(1)).toEqual([
      { id: '1', author: 'octocat', body: 'Here is the body for the review.', comments },
    ]);
  });

  test("an App's token", async () => {
    const KEY = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs8', format: 'pem' });
    const { forge } = await relayed({}, { app_id: 1, private_key_env: 'KEY' }, { KEY });
    expect(await forge.credentials(signal)).toEqual({
      username: 'x-access-token',
      password: expect.stringMatching(/^ghs_/),
    });
  });
});
