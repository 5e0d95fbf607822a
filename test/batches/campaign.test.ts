import { exec, fault, reply, say } from '../../testing/index.ts';
import { PAWL, Shell } from '../support/cli.ts';
import { Gitea } from '../support/gitea.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

let gitea;
beforeAll(async () => (gitea = await Gitea.start()));
afterAll(() => gitea.stop());

const bump = (request) =>
  request.outputOf('c1') === undefined
    ? reply(exec('c1', 'sed -i s/1.0/2.0/ deps; cat deps'))
    : reply(say('Upgraded left-pad.'));

async function setUp(Kind, files) {
  const scratch = await Kind.create(bump);
  scratch.env.FORGE_TOKEN = gitea.tokens.bot;
  scratch.configure({ forges: { main: gitea.config } });
  const repositories = await Promise.all(files.map((deps) => gitea.repository({ deps })));
  const pulls = () => Promise.all(repositories.map(async (repository) => (await repository.pulls()).length));
  return { scratch, repositories, pulls, urls: repositories.map(({ url }) => url) };
}

// Gitea refuses for a moment after each push.
const merge = ({ path }) =>
  until('the merge', () =>
    gitea.api(`POST ${path}/pulls/1/merge`, { Do: 'merge' }).then(
      () => true,
      () => false,
    ),
  );

test('a campaign in local mode: dry run, canary, review, deliver, retry and merge', async () => {
  const plain = 'left-pad 1.0\n';
  const { scratch: shell, repositories, pulls, urls } = await setUp(Shell, [plain, plain, `${plain}odd\n`]);
  shell.model.script = (request) =>
    request.outputOf('c1')?.includes('odd') ? fault.status(400, 'Not today.') : bump(request);
  const batch = async (code, ...args) => {
    const { stdout, stderr } = await shell.pawl(['batch', ...args]).exit(code);
    return stderr + stdout;
  };
  const run = (code, ...flags) => batch(code, 'run', '--repos', 'repos.txt', ...flags, 'Upgrade left-pad to 2.0.');

  shell.write('repos.txt', `${urls[0]}\n${urls[1]} no-such-branch\n`);
  expect(await run(2, '--dry-run')).toMatch(/no branch or tag no-such-branch[^]*1 of 2 items could not run/);
  expect(shell.requests).toHaveLength(0);

  shell.write('repos.txt', `\uFEFF# Ours\r\n${urls.join('\r\n')}\r\n`);
  expect(await run(1, '--id', 'bump', '--canary', '1')).toMatch(/\[1\/3].*bump~1\n[^]*2 completed, 1 failed/);
  expect(await batch(0, 'show', 'bump')).toMatch(/1 × .*Not today[^]*2 × deps/);
  expect(await pulls()).toEqual([0, 0, 0]);

  expect(await batch(0, 'deliver', 'bump', '--pr', urls[0])).toMatch(/pulls\/1[^]*1 delivered/);
  expect(await pulls()).toEqual([1, 0, 0]);

  shell.model.script = bump;
  const command = `${process.execPath} ${PAWL} batch retry bump`;
  const { stdout } = await shell
    .spawn('script', ['-qec', `stty cols 100 rows 30; ${command}`, '/dev/null'], { TERM: 'xterm', CI: '' })
    .exit(0);
  expect(stdout).toMatch(/█+░+[^]*3 completed/);
  expect([stdout.includes('0ms'), shell.requests.length]).toEqual([false, 7]);

  await batch(0, 'deliver', 'bump', '--pr');
  expect(await pulls()).toEqual([1, 1, 1]);
  await merge(repositories[0]);
  expect(await batch(0, 'show', 'bump', '--refresh')).toContain('2 open, 1 merged, 0 closed');
  expect(await repositories[0].read('main', 'deps')).toBe('left-pad 2.0\n');
}, 180_000);

test('max-open-prs holds the rest back, says so, and goes on after a merge', async () => {
  const { scratch: lab, repositories, pulls, urls } = await setUp(Lab, ['1.0\n', '1.0\n']);
  await lab.connect();
  for (const host of ['a', 'b']) await lab.startWorker({ host });
  const batch = await lab.client.startBatch({ prompt: 'Bump.', repos: urls, pr: true, maxOpenPrs: 1 });
  for await (const { type, message } of batch.events())
    if (type === 'Warning' && message.includes('until some are merged')) break;
  expect([await pulls(), (await batch.report()).counts.waiting, lab.requests.length]).toEqual([[1, 0], 1, 2]);
  await merge(repositories[0]);
  expect(await batch.result()).toMatchObject({ status: 'completed', pullRequests: { open: 1, merged: 1 } });
});
