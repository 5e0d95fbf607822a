import type { MiddlewareHandler } from 'hono';
import { routePath } from 'hono/route';
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { UNNAMED_TOKEN, type Caller } from '../protocol/callers.ts';
import type { Log } from '../protocol/operations.ts';
import type { ApiEnv } from './access.ts';

/** Logs and counts each request. Metrics need no token, so they have neither names nor ids. */
export function observeRequests(log: Log['info'], openStreams: () => number) {
  const registry = new Registry();
  const named = (name: string, help: string, ...labelNames: string[]) => ({
    name: `pawl_api_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const requests = new Counter(named('requests_total', 'Requests that were answered.', 'method', 'route', 'status'));
  const seconds = new Histogram({
    ...named('request_seconds', 'How long they took, event streams apart.', 'route'),
    buckets: exponentialBuckets(0.005, 3, 9),
  });
  const streams = new Gauge(named('open_streams', 'Event streams that are open.'));

  const middleware: MiddlewareHandler<ApiEnv> = async (c, next) => {
    const started = performance.now();
    await next();
    const durationMs = Math.round(performance.now() - started);
    const { method, path } = c.req;
    const status = c.env.outgoing.headersSent ? c.env.outgoing.statusCode : c.res.status;
    const route = routePath(c, -1);
    requests.inc({ method, route, status });
    if (!route.endsWith('/events')) seconds.observe({ route }, durationMs / 1000);
    const caller = c.var.caller as Caller | undefined;
    const token = caller ? (caller.name ?? UNNAMED_TOKEN) : null;
    log({ method, path, status, durationMs, token, team: caller?.team ?? undefined }, 'request');
  };
  return { middleware, metrics: () => (streams.set(openStreams()), registry.metrics()) };
}
