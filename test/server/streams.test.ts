import { exec, reply, say } from '../../testing/index.ts';
import { afterTest, until } from '../support/scratch.ts';
import { ApiLab } from './api.ts';

async function open(lab, path, options) {
  const { statusCode, body } = await lab.http(path, options);
  afterTest(() => body.destroy());
  return Object.assign(
    body.on('error', () => {}),
    { statusCode },
  );
}

test('a stream has seq as its ids, and ends after the envelope', async () => {
  const lab = await ApiLab.start([reply(say('Done.\n\nid: 99\nevent: end'))]);
  const { id, events } = await lab.run();
  const read = async (after) =>
    (await open(lab, `/v1/turns/${id}/events`, { headers: { 'last-event-id': after } })).text();
  const seqs = events.flatMap(({ seq }) => (seq ? String(seq) : []));
  expect((await read(seqs[0])).match(/(?<=^id: ).*/gm)).toEqual(seqs.slice(1));
  expect(await read(seqs.at(-1))).toBe('event: end\ndata: {}\n\n');
});

test('a quiet stream is kept alive, and holds a place until its reader leaves', async () => {
  const lab = await ApiLab.idle({ limits: { streams: 1, keepAliveMs: 10 } });
  const turn = await lab.client.start(lab.job());
  const path = `/v1/turns/${turn.id}/events`;
  expect(await lab.outcome('/v1/turns/other/events')).toBe('404 notFound');
  const first = await open(lab, path);
  let text = '';
  first.on('data', (chunk) => (text += chunk));
  await until('a comment', () => text.includes(': keep-alive\n\n'));
  expect(await lab.outcome(path)).toBe('429 tooManyStreams');
  const waiting = turn.result();
  first.destroy();
  await turn.abort();
  expect((await waiting).status).toBe('aborted');
  expect(lab.complaints).toEqual([]);
});

test('a named token gets half of the streams, and a place back when one of its own closes', async () => {
  const lab = await ApiLab.idle({ limits: { streams: 4 } });
  const path = `/v1/turns/${(await lab.client.start(lab.job())).id}/events`;
  const as = async (name) => ({
    headers: { authorization: `Bearer ${await lab.remote.tokens.create({ name, roles: ['viewer'] })}` },
  });
  const [greedy, other] = [await as('greedy'), await as('other')];
  const held = [await open(lab, path, greedy), await open(lab, path, greedy)];
  expect(await lab.outcome(path, greedy)).toBe('429 tooManyStreams');
  expect([...held, await open(lab, path, other)].map(({ statusCode }) => statusCode)).toEqual([200, 200, 200]);
  held[0].destroy();
  await until('a place', async () => (await open(lab, path, greedy)).statusCode === 200);
});

test('a reader that does not read holds up its events, and is then dropped', async () => {
  const lab = await ApiLab.idle();
  const seen = { events: 0, isOver: false };
  // More than any socket buffers, without writing a gigabyte to the store.
  async function* events() {
    try {
      while (seen.events < 1000) yield { type: 'AgentMessage', seq: ++seen.events, text: 'x'.repeat(1 << 20) };
    } finally {
      seen.isOver = true;
    }
  }
  await lab.serve({ gateway: { find: async () => ({}), events }, limits: { slowReaderMs: 300 } });
  await open(lab, '/v1/turns/a/events');
  await until('the end of the stream', () => seen.isOver);
  expect(seen.events).toBeLessThan(50);
});

test('a follower outlasts a restart of the server, and gets each event once', async () => {
  const lab = await ApiLab.start([
    reply(exec('c1', 'echo early; until [ -e go ]; do sleep 0.05; done')),
    reply(say('Done.')),
  ]);
  const turn = await lab.client.start(lab.job());
  const [seen, told] = [[], []];
  const following = (async () => {
    for await (const event of turn.events({ onStalled: (message) => told.push(message) })) seen.push(event);
  })();
  const output = () => seen.filter(({ type }) => type === 'ToolOutputDelta').map(({ text }) => text);
  await until('the output', () => output().length);
  const { port } = new URL(lab.server.url);
  await lab.server.close();
  await until('the notice', () => told.length);
  let streams = 0;
  const gateway = {
    find: (id) => lab.gateway.find(id),
    events: (...args) => (streams++, lab.gateway.events(...args)),
  };
  await lab.serve({ port: Number(port), gateway });
  await until('a new stream', () => streams);
  lab.write('go', '');
  await following;
  expect(seen.filter(({ seq }) => seq)).toEqual((await lab.gateway.record(turn.id)).events);
  expect([output(), told]).toEqual([['early\n'], [expect.stringContaining('trying again')]]);
});
