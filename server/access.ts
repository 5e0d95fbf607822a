// Who is calling, and whether they may. A handler gets its gateway only from `needs`, so none can go without a role or a team.

import { createHash, timingSafeEqual } from 'node:crypto';
import type { HttpBindings } from '@hono/node-server';
import type { MiddlewareHandler } from 'hono';
import { LRUCache } from 'lru-cache';
import type { DirectGateway } from '../client/direct.ts';
import type { Gateway } from '../client/gateway.ts';
import { hasRole, TOKEN_PREFIX, validTraceparent, type Caller, type Role } from '../protocol/callers.ts';
import { ApiError } from './errors.ts';
import { gatewayOf } from './scope.ts';

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: {
    caller: Caller;
    /** False once the caller's token is revoked or has expired. */
    isStillValid: () => Promise<boolean>;
    /** For `needs` alone. */
    openGateway: () => Gateway;
    /** It reaches only what the caller's team may see, and acts in the caller's name. */
    gateway: Gateway;
  };
}

const UNNAMED: Caller = { name: null, roles: ['admin'], team: null };

/** Digests have one length, so a comparison does not even tell the token's. */
const digest = (text: string) => createHash('sha256').update(text).digest();

interface AccessOptions {
  gateway: DirectGateway;
  /** `PAWL_API_TOKEN`. */
  token: string | undefined;
  /** Whether a caller with no token has every right. */
  isOpen: boolean;
  requestsPerMinute: number;
}

export function authenticate({ gateway, token, isOpen, requestsPerMinute }: AccessOptions): MiddlewareHandler<ApiEnv> {
  const take = tokenBuckets(requestsPerMinute);
  return async (c, next) => {
    const given = /^Bearer +(\S+)$/i.exec(c.req.header('authorization') ?? '')?.[1] ?? '';
    const isNamed = given.startsWith(TOKEN_PREFIX);
    const isUnnamed = token ? timingSafeEqual(digest(given), digest(token)) : isOpen && !isNamed;
    const holder = !isUnnamed && isNamed ? await gateway.holderOf(given) : undefined;
    if (!isUnnamed && !holder) {
      const problem = isNamed ? 'unknown, revoked or expired' : given ? 'wrong' : 'missing';
      throw new ApiError('unauthorized', `The API token is ${problem}. Check PAWL_API_TOKEN.`);
    }
    const caller = holder ? { name: holder.name, roles: holder.roles, team: holder.team } : UNNAMED;
    c.set('caller', caller);
    if (holder && !take(holder.name))
      throw new ApiError(
        'rateLimited',
        `The token ${holder.name} is over its ${requestsPerMinute} requests a minute.`,
        Math.ceil(60 / requestsPerMinute),
      );
    c.set('isStillValid', async () => !holder || (await gateway.holderOf(given)) !== undefined);
    c.set('openGateway', () => gatewayOf(gateway, caller, validTraceparent(c.req.header('traceparent'))));
    await next();
  };
}

/** Returns a function that takes one request from a name's allowance, and says if there was one. */
function tokenBuckets(perMinute: number): (name: string) => boolean {
  const buckets = new LRUCache<string, { left: number; at: number }>({ max: 100_000 });
  return (name) => {
    const now = performance.now();
    const { left = perMinute, at = now } = buckets.get(name) ?? {};
    const refilled = Math.min(perMinute, left + ((now - at) * perMinute) / 60_000);
    buckets.set(name, { left: refilled >= 1 ? refilled - 1 : refilled, at: now });
    return refilled >= 1;
  };
}

/** The part of a route's entry that says who may use it. What spans all teams is for no token that has one. */
export function needs(role: Role, scope: 'team' | 'everyone' = 'team') {
  const check: MiddlewareHandler<ApiEnv> = (c, next) => {
    const { name, roles, team } = c.var.caller;
    if (!hasRole(roles, role))
      throw new ApiError('forbidden', `This needs the role ${role}, which the token ${name} lacks.`);
    if (scope === 'everyone' && team)
      throw new ApiError('forbidden', 'This concerns all teams, so it needs a token without one.');
    c.set('gateway', c.var.openGateway());
    return next();
  };
  return { 'x-pawl-role': role, 'x-pawl-scope': scope, middleware: check };
}
