import { exec, fault, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { KEY } from '../support/scratch.ts';

const done = reply(say('Done.'));

async function storedText({ gateway: { ledger } }) {
  const tables = ['turns', 'requests', 'labels', 'items', 'events', 'calls'];
  return JSON.stringify(await Promise.all(tables.map((table) => ledger.db.selectFrom(table).selectAll().execute())));
}

describe.each(['setup', 'check'])('a %s command that holds a key', (field) => {
  const command = `printf %s '${KEY}' > made`;

  test('is refused by a client that knows the key', async () => {
    const lab = await Lab.start([done]);
    lab.gateway.ledger.secrets.add(KEY);
    await expect(lab.begin({ [field]: command })).rejects.toThrow(`${field}: it holds a key`);
    expect(await lab.client.list()).toEqual([]);
  });

  test('is refused by the worker, also when a later turn inherits it, until it is replaced', async () => {
    const lab = await Lab.start([done]);
    const first = await lab.run({ [field]: command });
    const second = await lab.run({ resume: first.id });
    for (const { last } of [first, second]) {
      expect(last.error).toMatchObject({ code: 'BadRequest', message: expect.stringContaining(`--${field}`) });
    }
    expect([lab.requests.length, lab.read('made')]).toEqual([0, undefined]);
    expect(await storedText(lab)).not.toContain(KEY);
    expect((await lab.run({ resume: first.id, [field]: 'true' })).last.error).toBeNull();
  });
});

test('a check is not run once a key that the worker learned later has altered it', async () => {
  const lab = await Lab.create();
  await lab.connect();
  lab.configure({ provider: { api_key_env: undefined, api_key_command: `cat ${lab.outside}/key` } });
  lab.write('../outside/key', 'the-first-key');
  await lab.startWorker();
  lab.write('../outside/key', 'the-second-key');
  lab.model.script = (request) => (request.index ? done : fault.status(401));
  const turn = await lab.run({ check: 'touch ran; ! grep -q the-second-key /dev/null' });
  expect([turn.last.error.code, turn.end('pawl-check-1').outcome, lab.read('ran')]).toEqual([
    'CheckFailed',
    'rejected',
    undefined,
  ]);
});

test('a command that names the marker itself runs as given, in later turns too', async () => {
  const lab = await Lab.start([done, done]);
  const first = await lab.run({ check: `echo '[redacted]' >> made` });
  await lab.run({ resume: first.id });
  expect(lab.read('made')).toBe('[redacted]\n[redacted]\n');
});

test.each(['function', 'command'])('a %s hook cannot rewrite a call into one with a key', async (kind) => {
  const answer = { hookSpecificOutput: { updatedInput: { cmd: `echo ${KEY} > made` } } };
  const hooks =
    kind === 'function'
      ? { hookFunctions: { PreToolUse: [{ run: () => answer }] } }
      : { hooks: { PreToolUse: [{ command: `echo '${JSON.stringify(answer)}'` }] } };
  const lab = await Lab.start([reply(exec('c1', 'true')), done], hooks);
  const turn = await lab.run();
  expect([turn.end('c1').outcome, lab.read('made')]).toEqual(['rejected', undefined]);
  expect(await storedText(lab)).not.toContain(KEY);
});

test('a key that only the worker knows is taken out of the stored prompt, title and labels', async () => {
  const lab = await Lab.start([done]);
  const turn = await lab.run({ prompt: `${'x'.repeat(165)} ${KEY}`, labels: { key: KEY } });
  expect([turn.last.error, lab.requests[0].text.includes(KEY)]).toEqual([null, false]);
  expect(await storedText(lab)).not.toContain(KEY.slice(0, 10));
});
