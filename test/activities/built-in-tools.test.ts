import { MAX_IMAGE_BYTES } from '../../protocol/images.ts';
import { callTool, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

const done = reply(say('Done.'));
const png = (bytes) => Buffer.concat([Buffer.from('\x89PNG\r\n\x1a\n', 'latin1')], bytes);

test('a plan becomes an event without an approval, and a bad one does not', async () => {
  const plan = [{ step: 'Read the code', status: 'in_progress' }];
  const bad = { plan: [{ step: 'Guess', status: 'maybe' }] };
  const lab = await Lab.start([
    reply(callTool('c1', 'update_plan', { plan }), callTool('c2', 'update_plan', bad)),
    done,
  ]);
  const turn = await lab.run({ approval: 'always' });
  expect(turn.all('PlanUpdated')).toMatchObject([{ plan }]);
  expect([turn.end('c1').outcome, turn.end('c2').outcome]).toEqual(['completed', 'rejected']);
});

test('view_image shows the model an image that the sandbox can read, and nothing else', async () => {
  const shown = { "-it's $(x).png": png(100), 'largest.png': png(MAX_IMAGE_BYTES) };
  const refused = {
    'huge.png': png(MAX_IMAGE_BYTES + 1),
    'text.png': 'Not an image at all.',
    'private/a.png': png(100),
  };
  const paths = [...Object.keys({ ...shown, ...refused }), 'missing.png', '.'];
  const lab = await Lab.create([
    reply(...paths.map((path, index) => callTool(`c${index}`, 'view_image', { path }))),
    done,
  ]);
  for (const [name, content] of Object.entries({ ...shown, ...refused })) lab.write(name, content);
  lab.configure({ sandbox: { hidden_paths: [lab.file('private')] } });
  await lab.connect();
  await lab.startWorker();
  const turn = await lab.run();
  expect(paths.map((_, index) => turn.end(`c${index}`).outcome)).toEqual(
    paths.map((path) => (path in shown ? 'completed' : 'failed')),
  );
  const images = lab.requests[1].items.flatMap((item) => item.images ?? []);
  expect(images.map(({ mediaType }) => mediaType)).toEqual(['image/png', 'image/png']);
  expect(Object.values(shown).map((file, index) => file.toString('base64') === images[index].data)).toEqual([
    true,
    true,
  ]);
  expect(JSON.stringify(turn.events).length).toBeLessThan(100_000);
});
