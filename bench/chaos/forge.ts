// The proxy through which workers reach Gitea. It can lose an answer, so that a write happens and pawl does not hear of it.
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { HOST } from './servers.ts';

const WRITES = { 'git-receive-pack': 'push', pulls: 'pull request', comments: 'comment' } as const;

/** The write whose answer was lost, and its path. */
type LostAnswer = { write: (typeof WRITES)[keyof typeof WRITES]; path: string };
export type Forge = Awaited<ReturnType<typeof startForge>>;

function writeOf({ method, url = '' }: http.IncomingMessage): LostAnswer | undefined {
  const write = Object.entries(WRITES).find(([ending]) => url.endsWith(`/${ending}`))?.[1];
  return method === 'POST' && write ? { write, path: url } : undefined;
}

export async function startForge(giteaUrl: string) {
  const traps: ((lost: LostAnswer) => void)[] = [];

  async function forward(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const { method, url: path, headers } = request;
    const onward = http.request(giteaUrl, { method, path, headers, agent: false });
    const [[answer]] = await Promise.all([
      once(onward, 'response') as Promise<[http.IncomingMessage]>,
      pipeline(request, onward),
    ]);
    const { statusCode = 502 } = answer;
    const write = statusCode < 300 ? writeOf(request) : undefined;
    const trap = write && traps.shift();
    if (!trap) return pipeline(answer, response.writeHead(statusCode, answer.headers));
    // Gitea begins its answer to a push before it has moved the branch.
    await answer.toArray().finally(() => trap(write));
    response.destroy();
  }

  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    forward(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, HOST), 'listening');
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}`,
    /** Lets the next write through, and cuts its connection before the answer. */
    loseNextAnswer: () => new Promise<LostAnswer>((resolve) => traps.push(resolve)),
    /** The workload then delivers sooner than it would have. */
    isWaitingForWrite: () => traps.length > 0,
  };
}
