import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { PawlWorker } from './options.ts';

/** `/healthz` answers while the process lives, and `/readyz` while it can take work. `worker` is undefined until it has started. */
export async function serveHealth(
  address: { host: string; port: number },
  worker: () => Pick<PawlWorker, 'isReady' | 'metrics'> | undefined,
): Promise<Server> {
  const server = createServer((request, response) => {
    const answer = (status: number, text: string) =>
      void response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(`${text}\n`);
    const path = request.url?.split('?')[0];
    const running = worker();
    if (path === '/healthz') answer(200, 'ok');
    else if (path !== '/readyz' && path !== '/metrics') answer(404, 'not found');
    else if (!running) answer(503, 'not ready');
    else if (path === '/metrics') void running.metrics().then((text) => answer(200, text.trimEnd()));
    else void running.isReady().then((ready) => (ready ? answer(200, 'ready') : answer(503, 'not ready')));
  });
  await once(server.listen(address), 'listening').catch((error: unknown) => {
    throw new UsageError(`--health-port: ${describeError(error)}`);
  });
  return server;
}
