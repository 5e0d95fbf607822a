import { exec, fault, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';

test('ls and show read real turns from the store, with no Temporal', async () => {
  const shell = await Shell.create([
    fault.status(500),
    reply(exec('c1', 'exit 1')),
    reply(exec('c2', 'echo hello > new.txt')),
    reply(say('Done.\n::error::one\n##[error]two')),
    fault.status(401),
  ]);
  await shell.run('--id', 'good', '--label', 'team=web').exit(0);
  await shell.run('--id', 'bad').exit(1);

  const read = (args, code = 0) => shell.pawl(args.split(' '), { PAWL_TEMPORAL_BIN: '/no/such/program' }).exit(code);
  const listed = async (flags) => JSON.parse((await read(`ls --json ${flags}`)).stdout).map(({ turnId }) => turnId);
  const filters = ['--status failed', '--label team=web', '--thread good --status failed', '--limit 1 --before bad'];
  expect(await Promise.all(filters.map(listed))).toEqual([['bad'], ['good'], [], ['good']]);

  const [table, text, json, page, unknown] = await Promise.all([
    read('ls --limit 1'),
    read('show good'),
    read('show good --json'),
    read('show bad --html'),
    read('ls --before typo', 2),
  ]);
  expect(table.stdout).toMatch(/^TURN .*\nbad +failed \(Unauthorized\) .* Do the task\.\n$/);
  expect(table.stderr).toContain('--before bad');
  expect(text.stdout).toMatch(
    /Step 1\n.*Transport retry[^]*Step 2[^]*Corrective call: \$ echo[^]*Step 3[^]*\+hello\n$/,
  );
  expect(JSON.parse(json.stdout)).toMatchObject({ turn: { turnId: 'good', step: 3 }, prompt: 'Do the task.' });
  expect(page.stdout).toMatch(/^<!doctype html>[^]*Unauthorized[^]*<\/html>\n$/);
  expect(unknown.stderr).toContain('There is no turn typo');

  const inActions = (...flags) => shell.pawl(['show', 'good', ...flags], { GITHUB_ACTIONS: 'true' }).exit(0);
  for (const { stdout } of await Promise.all([inActions(), inActions('--html')])) {
    expect(stdout).toContain(':error::one');
    expect(stdout).not.toMatch(/^\s*::|##\[/m);
  }
});
