import { exec, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const waitForGo = reply(exec('c1', 'touch begun; until [ -e go ]; do sleep 0.05; done'));
const schema = { type: 'object', properties: { fixed: { type: 'boolean' } }, required: ['fixed'] };
const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

test('--output-schema reads a file with a BOM and CRLF, and stdout is the bare value of the repaired answer', async () => {
  const shell = await Shell.create([reply(say('{"fixed":"yes"}')), reply(say('```json\n{"fixed":true}\n```'))]);
  shell.write('schema.json', `\uFEFF${JSON.stringify(schema, null, 2).replaceAll('\n', '\r\n')}\r\n\r\n`);
  const { stdout } = await shell.pawl(['run', '--output-schema', 'schema.json', 'Fix it.']).exit(0);
  expect(JSON.parse(stdout)).toEqual({ fixed: true });
  expect(shell.requests.map(({ body }) => body.text.format.schema)).toEqual([schema, schema]);
  expect(shell.requests[1].items.at(-1).text).toContain('#/fixed');
});

test('an answer that never fits exits 5 and names the violation', async () => {
  const shell = await Shell.create(reply(say('{}')));
  const file = shell.write('schema.json', JSON.stringify(schema));
  const { stdout, stderr } = await shell.pawl(['run', '--output-schema', file, 'Fix it.']).exit(5);
  expect([stdout, stderr, shell.requests.length]).toEqual(['', expect.stringContaining('"fixed"'), 3]);
});

test('--image sends each file with the prompt, typed by its bytes', async () => {
  const shell = await Shell.create(done);
  const gif = Buffer.from('GIF89a, and the rest of it');
  shell.write('one.png', Buffer.from(PNG, 'base64'));
  shell.write('misnamed.png', gif);
  await shell.pawl(['run', '--image', 'one.png', '--image', 'misnamed.png', 'Compare them.']).exit(0);
  expect(shell.requests[0].items.at(-1)).toMatchObject({
    text: expect.stringContaining('Compare them.'),
    images: [
      { mediaType: 'image/png', data: PNG },
      { mediaType: 'image/gif', data: gif.toString('base64') },
    ],
  });
});

test.each([
  ['--output-schema', 'is missing', undefined, /given: there is no such file/],
  ['--output-schema', 'is not JSON', '{"type":', /given: .*JSON/],
  ['--output-schema', 'is UTF-16', Buffer.from('\uFEFF{}', 'utf16le'), /given: save it as UTF-8/],
  ['--output-schema', 'cannot work', '{"$ref":"other.json"}', /leads nowhere: other\.json/],
  ['--image', 'is no image', 'Only some words.', /given: it is not a PNG/],
  ['--image', 'is too large', Buffer.alloc(5 * 1024 * 1024 + 1, Buffer.from(PNG, 'base64')), /given: it is over 5 MiB/],
])('%s with a file that %s starts no turn', async (flag, _, content, cause) => {
  const shell = await Shell.create(done);
  if (content) shell.write('given', content);
  const { stderr } = await shell.pawl(['run', flag, 'given', 'Look.']).exit(2);
  expect([stderr, shell.requests.length]).toEqual([expect.stringMatching(cause), 0]);
});

test('steer reaches a running turn from an argument and from stdin, and a queued turn follows it', async () => {
  const shell = await Shell.create([waitForGo, done, done]);
  const run = shell.run('--id', 'a');
  await until('the command', () => shell.read('begun') === '');
  const queued = shell.pawl(['resume', 'a', '--if-busy', 'queue', 'Next task.']);
  await shell.pawl(['steer', 'a', 'Use tabs.']).exit(0);
  const piped = shell.pawl(['steer', 'a', '-']);
  piped.child.stdin.end('\uFEFFOne.\r\nTwo.\r\n');
  await Promise.all([
    piped.exit(0),
    shell.pawl(['steer', 'a', ' ']).exit(2),
    shell.pawl(['steer', 'b', 'Hi.']).exit(2),
  ]);
  shell.write('go', '');
  await Promise.all([run.exit(0), queued.exit(0)]);

  const messages = ['Use tabs.', 'One.\nTwo.'];
  expect(shell.requests[1].items.slice(-2).map(({ text }) => text)).toEqual(messages);
  expect(run.all('UserMessage').map(({ text }) => text)).toEqual(messages);
  expect([shell.requests.length, shell.requests[2].items.at(-1).text]).toEqual([3, 'Next task.']);
  expect((await shell.pawl(['steer', 'a', 'Too late.']).exit(2)).stderr).toContain('pawl resume a');
});
