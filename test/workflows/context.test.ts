import fs from 'node:fs';
import { exec, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { KEY } from '../support/scratch.ts';

const done = reply(say('Done.'));

test('AGENTS.md files are read from the root down, as people save them', async () => {
  const lab = await Lab.start(done);
  lab.write('AGENTS.md', '\uFEFFroot rule\r\nsecond line\r\n\r\n');
  lab.write('app/web/AGENTS.md', 'web rule');
  lab.write('app/other/AGENTS.md', 'other rule');
  const turn = await lab.run({ workspace: { path: lab.file('app/web') } });
  expect(lab.requests[0].text).toMatch(/">\nroot rule\nsecond line\n<[^]*web rule[^]*Do the task/);
  expect(lab.requests[0].text).not.toContain('other rule');
  expect(turn.all('Warning')).toEqual([]);
});

test('past 32 KiB they are cut with a warning, and a link out of the repository is not followed', async () => {
  const lab = await Lab.start(done);
  fs.symlinkSync(lab.write('../outside/private', 'private words'), lab.file('AGENTS.md'));
  lab.write('app/AGENTS.md', `x${'é'.repeat(20_000)}the end`);
  const turn = await lab.run({ workspace: { path: lab.file('app') } });
  expect(lab.requests[0].text.match(/é/g)).toHaveLength(16_383);
  expect(lab.requests[0].text).not.toMatch(/private words|the end|\uFFFD/);
  expect(turn.all('Warning').map(({ message }) => message)).toEqual([
    expect.stringContaining('outside'),
    expect.stringContaining('32 KiB'),
  ]);
});

test('one that is not UTF-8 text is left out with a warning', async () => {
  const lab = await Lab.start(done);
  lab.write('AGENTS.md', Buffer.from('\uFEFFwide rule', 'utf16le'));
  lab.write('a/AGENTS.md', Buffer.from('wide rule', 'utf16le'));
  lab.write('a/b/AGENTS.md', Buffer.from('caf\xE9', 'latin1'));
  lab.write('a/b/c/AGENTS.md', 'plain rule');
  const turn = await lab.run({ workspace: { path: lab.file('a/b/c') } });
  expect(turn.all('Warning')).toMatchObject(Array(3).fill({ message: expect.stringMatching(/left out.*utf-8/i) }));
  expect(lab.requests[0].text).toContain('plain rule');
  expect(lab.requests[0].text).not.toMatch(/\0|\\u0000|\uFFFD/);
});

test('a resumed turn extends the conversation, keeps its settings, and diffs only its own change', async () => {
  const lab = await Lab.start([reply(exec('c1', 'echo 1 > first')), done, reply(exec('c2', 'echo 2 > second')), done]);
  lab.commit();
  lab.write('dirty', 'not the agent\n');
  const first = await lab.run({ model: 'chosen' });
  const second = await lab.run({ resume: first.id, prompt: 'More.' });
  const [, before, after] = lab.requests.map(({ body }) => body);
  expect({ ...after, input: after.input.slice(0, before.input.length) }).toEqual(before);
  expect(lab.requests[2].text.match(/<environment>/g)).toHaveLength(1);
  expect([first.last.changedFiles, second.last.changedFiles]).toEqual([['first'], ['second']]);
  expect(second.last).toMatchObject({ threadId: first.id, baseCommit: lab.git('rev-parse', 'HEAD').trim() });
});

test('a patch sent as a command is applied, and outputs return in call order', async () => {
  const heredoc = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: made\n+x\n*** End Patch\nEOF";
  const slow = exec('slow', 'until [ -e go ]; do sleep 0.05; done; sleep 0.2');
  const lab = await Lab.start([reply(slow, exec('quick', 'touch go'), exec('patch', heredoc)), done]);
  const turn = await lab.run();
  expect(turn.all('ToolCallEnd').map(({ callId }) => callId)).toEqual(['quick', 'slow', 'patch']);
  expect(lab.requests[1].body.input.slice(-3).map((item) => item.call_id)).toEqual(['slow', 'quick', 'patch']);
  expect(lab.read('made')).toBe('x\n');
});

test('large prompts, outputs and answers stay out of history, and keys out of everything', async () => {
  const answer = 'a'.repeat(300_000);
  const lab = await Lab.start([reply(exec('c1', 'seq 5000; cat .env | tee copy')), reply(say(answer))], {
    provider: { context_window: 2_000_000 },
  });
  lab.write('.env', `KEY=${KEY}\n`);
  const turn = await lab.run({ prompt: 'p'.repeat(3_000_000) });
  expect(lab.requests[0].text).toContain('p'.repeat(3_000_000));
  expect(turn.last.lastAgentMessage).toBe(answer);
  expect(await turn.workflow.result()).toMatchObject({ truncated: true });
  expect((await turn.workflow.describe()).historySize).toBeLessThan(150_000);
  expect(JSON.stringify([turn.events, await lab.items(turn.id)])).not.toContain(KEY);
});

test('a missing folder fails the turn before any token is spent', async () => {
  const lab = await Lab.start(done);
  const turn = await lab.run({ workspace: { path: lab.file('absent') } });
  expect(turn.types).toEqual(['TurnStarted', 'TurnDiff', 'Error', 'TurnComplete']);
  expect([turn.last.error.code, lab.requests.length]).toEqual(['WorkspaceInvalid', 0]);
});
