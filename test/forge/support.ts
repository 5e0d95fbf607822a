import { once } from 'node:events';
import http from 'node:http';
import { Forges } from '../../forge/index.ts';
import { configSchema } from '../../protocol/config.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { afterTest } from '../support/scratch.ts';

export const { signal } = new AbortController();

export function forgesOf(tables, env = {}, { secrets = new Secrets(), runCommand } = {}) {
  const forges = new Forges(configSchema.parse({ forges: tables }).forges, env, secrets, runCommand);
  afterTest(() => forges.close());
  return forges;
}

/** The `TurnError` that a call fails with. */
export const errorOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`It succeeded, with ${JSON.stringify(value)}.`)),
    (thrown) => thrown.error ?? Promise.reject(thrown),
  );

export const TOKEN = 'forge-token-5b1e77c0';

export const change = { branch: 'pawl/fix', base: 'main', title: 'Fix it', body: 'Why.', draft: false };

/** A server on loopback. `answer` gives `{ status, headers, body }`, and a body that is no string goes as JSON. */
export async function serve(answer) {
  const requests = [];
  const handle = async (incoming, response) => {
    const text = Buffer.concat(await incoming.toArray()).toString();
    const { pathname: path, searchParams } = new URL(incoming.url, 'http://127.0.0.1');
    const { method, headers } = incoming;
    const request = {
      method,
      path,
      headers,
      query: Object.fromEntries(searchParams),
      body: text ? JSON.parse(text) : undefined,
    };
    requests.push(request);
    const { status = 200, headers: sent, body = '' } = await answer(request);
    response.writeHead(status, sent).end(typeof body === 'string' ? body : JSON.stringify(body));
  };
  const server = http.createServer((incoming, response) => void handle(incoming, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests, server };
}

/** Answers "METHOD /path", below the prefix, with that body or with what that function gives. The rest is 404. */
export const routes = (prefix, table) => (request) => {
  const found = table[`${request.method} ${request.path.replace(prefix, '')}`];
  if (found === undefined) return { status: 404, body: { message: 'Not Found' } };
  return typeof found === 'function' ? found(request) : { body: found };
};

export const repositoryAt = (kind, url, path = 'acme/shop', stop = signal) =>
  forgesOf({ main: { kind, url, token_env: 'TOKEN' } }, { TOKEN })
    .of(`${url}/${path}`)
    .open(stop);
