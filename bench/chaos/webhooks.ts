// The receiver of the workers' webhooks. It verifies each request, and records it.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { appendTo, isEnvelope, type Event } from './checker/evidence.ts';
import { HOST } from './servers.ts';

/** One event in so many is turned away at first, so that there are retries. */
const REFUSE_EVERY = 40;

export type Receiver = Awaited<ReturnType<typeof startReceiver>>;

export async function startReceiver(evidence: string) {
  const secret = `whsec_${randomBytes(32).toString('base64')}`;
  const verifier = new Webhook(secret);
  const ids = new Set<string>();
  /** The turns whose envelope was accepted. */
  const ended = new Set<string>();

  function verifies(body: string, headers: Record<string, string>): boolean {
    try {
      verifier.verify(body, headers);
      return true;
    } catch {
      return false;
    }
  }

  function receive(body: string, headers: Record<string, string>): number {
    const [id = '', event] = [headers['webhook-id'], JSON.parse(body) as Event];
    const isAccepted = ids.has(id) || ids.add(id).size % REFUSE_EVERY !== 0;
    appendTo(evidence, 'webhooks', [{ id, event, isAccepted, isVerified: verifies(body, headers) }]);
    if (isAccepted && isEnvelope(event)) ended.add(event.turnId);
    return isAccepted ? 204 : 503;
  }

  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    void text(request).then(
      (body) => response.writeHead(receive(body, request.headers as Record<string, string>)).end(),
      () => response.destroy(),
    );
  });
  await once(server.listen(0, HOST), 'listening');
  return { url: `http://${HOST}:${(server.address() as AddressInfo).port}/`, secret, ended };
}
