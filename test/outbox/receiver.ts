import { once } from 'node:events';
import { createServer } from 'node:http';
import { Webhook } from 'standardwebhooks';
import { countMessages } from '../../ledger/index.ts';
import { Lab } from '../support/lab.ts';
import { afterTest, until } from '../support/scratch.ts';

export const SECRET = `whsec_${Buffer.alloc(32, 'pawl').toString('base64')}`;

/** `answer` gives each request's status. With none, the request hangs. */
export async function startReceiver(answer = () => 200) {
  const requests = [];
  const server = createServer((request, response) => {
    void request.toArray().then((chunks) => {
      requests.push({ url: request.url, headers: request.headers, body: Buffer.concat(chunks) });
      const status = answer(requests.length);
      if (status) response.writeHead(status, { location: '/elsewhere' }).end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    got: (count) => until(`${count} requests`, () => requests.length >= count),
    ids: () => requests.map(({ headers }) => headers['webhook-id']),
    events: () => requests.map(({ body, headers }) => new Webhook(SECRET).verify(body, headers)),
  };
}

export const hook = (url, events) => ({ url, secret_env: 'WEBHOOK_SECRET', ...(events && { events }) });

/** A lab with no worker yet. */
export async function outboxLab(script, { env, Kind = Lab, ...config }) {
  const lab = await Kind.create(script);
  Object.assign(lab.env, { WEBHOOK_SECRET: SECRET }, env);
  lab.configure(config);
  await lab.connect?.();
  return lab;
}

export const rowsOf = (lab) => lab.gateway.ledger.db.selectFrom('outbox').selectAll().execute();

export const emptied = (lab) =>
  until('an empty outbox', async () => (await countMessages(lab.gateway.ledger)).pending === 0);

/** Stands for the passing of a backoff or a lease. */
export const makeDue = ({ gateway: { ledger } }, at = Date.now()) =>
  ledger.store.transaction((db) =>
    db.updateTable('outbox').set({ due_at: at }).where('due_at', 'is not', null).execute(),
  );
