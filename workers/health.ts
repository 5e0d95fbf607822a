import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { describeError, UsageError } from '../protocol/errors.ts';

/** `/healthz` answers while the process lives, and `/readyz` while it can take work. */
export async function serveHealth(
  address: { host: string; port: number },
  isReady: () => Promise<boolean>,
): Promise<Server> {
  const server = createServer((request, response) => {
    const answer = (status: number, text: string) =>
      void response.writeHead(status, { 'content-type': 'text/plain' }).end(`${text}\n`);
    const path = request.url?.split('?')[0];
    if (path === '/healthz') answer(200, 'ok');
    else if (path === '/readyz')
      void isReady().then((ready) => (ready ? answer(200, 'ready') : answer(503, 'not ready')));
    else answer(404, 'not found');
  });
  await once(server.listen(address), 'listening').catch((error: unknown) => {
    throw new UsageError(`--health-port: ${describeError(error)}`);
  });
  return server;
}
