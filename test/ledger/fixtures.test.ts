import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { countMessages } from '../../ledger/index.ts';
import { storeLocation } from '../../store/location.ts';
import { exec, patch, reply, say, think } from '../../testing/index.ts';
import { callFreeform } from '../../testing/replies.ts';
import { freePort } from '../../workers/local/dev-server.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';
import { keepStore, loadStore, recordedVersions } from '../support/store-fixtures.ts';
import { databases } from '../support/stores.ts';

const done = reply(say('Done.'));

/** The same commit every time, so that a recorded checkpoint applies to it. */
function createOrigin(lab) {
  lab.write('notes', 'start\n');
  lab.git('add', '--all');
  const [tree, author] = [lab.git('write-tree').trim(), 'test <test@pawl.invalid> 0 +0000'];
  const commit = execFileSync('git', ['hash-object', '-t', 'commit', '-w', '--stdin'], {
    cwd: lab.workspace,
    input: `tree ${tree}\nauthor ${author}\ncommitter ${author}\n\nStart\n`,
  });
  lab.git('update-ref', 'HEAD', commit.toString().trim());
  return { git: { url: pathToFileURL(lab.workspace).href } };
}

async function readWhole(handle) {
  const diff = async (options) => {
    const { bytes, ...flags } = await handle.diff(options);
    return { text: Buffer.from(bytes).toString(), ...flags };
  };
  return { ...(await handle.record()), threadDiff: await diff(), turnDiff: await diff({ turnOnly: true }) };
}

/** What the first release did not have. */
async function readRest({ client, gateway }) {
  const [{ batchId }] = await gateway.batches.list(10);
  const { items, status, counts } = await gateway.batches.report(batchId);
  return {
    batch: { status, counts, items: items.map(({ name, turnId, delivery }) => ({ name, turnId, delivery })) },
    tokens: await gateway.tokens.list(),
    unsent: await countMessages(gateway.ledger),
    spend: await gateway.ledger.db.selectFrom('spend').selectAll().execute(),
    pushed: (await client.get(items[0].turnId).status()).delivery,
  };
}

if (process.env.RECORD_STORE) {
  test('records a store of this version', async () => {
    const lab = await Lab.create([
      reply(exec('c1', 'echo pushed >> notes')),
      done,
      reply(think('A file is missing.'), patch('c1', '*** Add File: hello', "+It's café.")),
      done,
      reply(callFreeform('c1', 'exec_command', 'true')),
      reply(exec('c1', 'echo one >> notes')),
      done,
      reply(exec('c2', 'echo two >> notes')),
      done,
      reply(exec('c1', 'echo never >> notes')),
    ]);
    // Nothing listens there, so the webhooks stay in the outbox.
    lab.env.WEBHOOK_SECRET = `whsec_${btoa('a secret for a fixture alone')}`;
    lab.configure({ webhooks: [{ url: `http://127.0.0.1:${await freePort()}/`, secret_env: 'WEBHOOK_SECRET' }] });
    await lab.connect();
    await lab.startWorker();
    const workspace = createOrigin(lab);
    await lab.gateway.tokens.create({ name: 'ci', roles: ['submitter'], team: 'core' });
    const batch = await lab.client.startBatch({ tasks: [{ name: 'one', prompt: 'Push it.', workspace }], push: true });
    await batch.result();
    const completed = await lab.run({ workspace, labels: { team: 'core' } });
    const fatal = await lab.run({ workspace });
    const first = await lab.run({ workspace });
    const second = await lab.run({ resume: first.id, prompt: 'Once more.' });
    const pending = await lab.begin({ workspace, approval: 'always' });
    await until('a request', () => pending.all('ApprovalRequested')[0]);
    await lab.worker.drain();

    const turns = {};
    for (const [name, { id }] of Object.entries({ completed, fatal, first, second, pending }))
      turns[name] = await readWhole(lab.client.get(id));
    expect([fatal.last.error.code, turns.pending.turn.waitingOn]).toEqual(['Fatal', 'approval']);
    keepStore(process.env.RECORD_STORE, storeLocation(lab.env), { root: lab.root, turns, rest: await readRest(lab) });
    await pending.workflow.terminate();
  });
}

describe.each(databases)('on %s', (_name, emptyStore) => {
  test.each(recordedVersions())('a store of version %s reads as it did, and a thread goes on', async (version) => {
    const lab = await Lab.create([reply(exec('c3', 'echo three >> notes; cat notes')), done]);
    createOrigin(lab);
    lab.configure({ worker: { restore_after: '1s' } });
    lab.env.PAWL_STORE = await emptyStore();
    const { turns, rest } = await loadStore(version, lab.env.PAWL_STORE, lab.root);
    await lab.connect();

    const statuses = (await lab.client.list()).map(({ status }) => status);
    expect(statuses).toEqual([
      'running',
      'completed',
      'completed',
      'failed',
      'completed',
      ...(rest ? ['completed'] : []),
    ]);
    expect(rest && (await readRest(lab))).toEqual(rest);
    for (const recorded of Object.values(turns))
      expect(await readWhole(lab.client.get(recorded.turn.turnId))).toMatchObject(recorded);

    await lab.startWorker();
    const third = await lab.run({ resume: turns.first.turn.turnId, prompt: 'And again.' });
    expect(third.last).toMatchObject({ error: null, threadId: turns.first.turn.threadId });
    expect(third.end('c3').output).toContain('start\none\ntwo\nthree');
    expect(['c1', 'c2'].map((id) => lab.requests[0].outputOf(id))).toEqual([expect.any(String), expect.any(String)]);
    // Its cache and its signatures hold only under the same tools and instructions.
    const prefixes = (await lab.items(third.last.threadId)).filter(({ type }) => type === 'prefix');
    const { instructions, tools } = lab.requests[0].body;
    expect(prefixes).toMatchObject([
      { instructions, tools: tools.map(({ name, parameters }) => ({ name, parameters })) },
    ]);
    const { threadDiff, turnDiff } = await readWhole(lab.client.get(third.id));
    expect(threadDiff.text).toContain(' start\n+one\n+two\n+three\n');
    expect(turnDiff.text).toContain(' two\n+three\n');
  });
});
