import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { tooLarge } from '../client/http-protocol.ts';
import { ApiError } from './errors.ts';

export const isLoopback = (host: string) => ['127.0.0.1', 'localhost', '::1', '[::1]'].includes(host);

/** Without a token, any page in a browser could start turns: by a request of its own, or by rebinding its name. */
export const requireLocalCaller: MiddlewareHandler = (c, next) => {
  const { hostname, origin: own } = new URL(c.req.url);
  if (!isLoopback(hostname)) throw new ApiError('forbidden', 'Without a token, only loopback host names are served.');
  const { origin = own, 'sec-fetch-site': site = 'none' } = c.req.header();
  if (origin === own && (site === 'none' || site === 'same-origin')) return next();
  throw new ApiError('forbidden', 'Without a token, requests from other origins are refused.');
};

export function limitBody(maxSize: number): MiddlewareHandler {
  const onError = () => {
    throw new ApiError('tooLarge', tooLarge(maxSize));
  };
  const limit = bodyLimit({ maxSize, onError });
  return (c, next) => {
    // The limit copies a request without a length, and only Node's own kind of Request can be copied.
    if (!c.req.header('content-length')) {
      const { url, method, headers, body } = c.req.raw;
      c.req.raw = new Request(url, { method, headers, body, duplex: 'half' });
    }
    return limit(c, next);
  };
}
