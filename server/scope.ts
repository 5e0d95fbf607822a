// The one place where a team is kept to its own. Every id passes through `own`, and every list gets the team as a filter.

import type { DirectGateway } from '../client/direct.ts';
import { getTurn, type Gateway } from '../client/gateway.ts';
import { hasRole, type Asker, type Caller } from '../protocol/callers.ts';
import { noSuchBatch, noSuchTurn, UsageError } from '../protocol/errors.ts';
import { turnReference, type TurnRequest } from '../protocol/request.ts';
import { ApiError } from './errors.ts';

export function gatewayOf(gateway: DirectGateway, caller: Caller, traceparent: string | undefined): Gateway {
  const { deliveries, batches } = gateway;
  const team = caller.team ?? undefined;
  const asker: Asker = { by: caller.name ?? undefined, team, traceparent };

  /** What a team's id is stored as, if another had it first. A `~` begins a part that pawl added, as in `bump~1`. */
  const qualified = (id: string) => id.replace(/~|$/, (rest) => `~team-${team}${rest}`);

  async function find(id: string): Promise<string | undefined> {
    for (const stored of team ? [id, qualified(id)] : []) if ((await gateway.teamOf(stored)) === team) return stored;
    return team ? undefined : id;
  }

  async function own(id: string, missing = noSuchTurn): Promise<string> {
    const stored = await find(id);
    if (stored === undefined) throw missing(id);
    return stored;
  }

  const ownBatch = (id: string) => own(id, noSuchBatch);

  /** An id that someone else has is neither joined nor in the way. */
  async function startAs<Started>(id: string, start: (stored: string) => Promise<Started>): Promise<Started> {
    const stored = await find(id);
    if (stored !== undefined) return start(stored);
    if ((await gateway.teamOf(id)) !== undefined) return start((await find(id)) ?? qualified(id));
    return start(id).catch(async (error: unknown) => {
      const isTaken = error instanceof UsageError && error.reason === 'conflict' && (await find(id)) === undefined;
      if (!isTaken) throw error;
      return start(qualified(id));
    });
  }

  /** A task is not validated yet, and may be anything. */
  async function withOwnThread<Request extends TurnRequest>(request: Request): Promise<Request> {
    const resume = turnReference.safeParse((request as Request | null)?.resume).data;
    return resume ? { ...request, resume: await own(resume) } : request;
  }

  return {
    async start(id, given, scheduling) {
      const request = await withOwnThread(given);
      return startAs(id, (stored) => gateway.start(stored, request, scheduling, asker));
    },
    async find(id) {
      const stored = await find(id);
      return stored === undefined ? undefined : gateway.find(stored);
    },
    async list({ threadId, before, ...filter }) {
      if (team && filter.team && filter.team !== team) return [];
      const ids = { threadId: threadId && ((await find(threadId)) ?? threadId), before: before && (await own(before)) };
      return gateway.list({ ...filter, ...ids, team: team ?? filter.team });
    },
    async *events(id, options) {
      yield* gateway.events(await own(id), options);
    },
    abort: async (id) => gateway.abort(await own(id), asker),
    steer: async (id, text) => gateway.steer(await own(id), text, asker),
    async decide(id, decision) {
      const stored = await own(id);
      if (asker.by && decision.decision === 'approve' && !hasRole(caller.roles, 'admin')) {
        let turn = await getTurn(gateway, stored);
        while (turn.parentTurnId) turn = await getTurn(gateway, turn.parentTurnId);
        if (turn.by === asker.by)
          throw new ApiError('forbidden', 'Only an admin may approve in a turn that it started.');
      }
      return gateway.decide(stored, { ...decision, by: asker.by ?? decision.by });
    },
    record: async (id) => gateway.record(await own(id)),
    diff: async (id, options) => gateway.diff(await own(id), options),
    deliveries: {
      request: async (id, options) => deliveries.request(await own(id), options, asker),
      status: async (id) => deliveries.status(await own(id)),
      watch: async (id, options) => deliveries.watch(await own(id), options, asker),
      watchOf: async (id) => deliveries.watchOf(await own(id)),
      unwatch: async (id) => deliveries.unwatch(await own(id)),
    },
    batches: {
      async start(id, given, scheduling) {
        const request = { ...given, tasks: given.tasks && (await Promise.all(given.tasks.map(withOwnThread))) };
        return startAs(id, (stored) => batches.start(stored, request, scheduling, asker));
      },
      dryRun: (request, where) => batches.dryRun(request, where),
      list: (limit) => batches.list(limit, team),
      summary: async (id) => batches.summary(await ownBatch(id)),
      report: async (id) => batches.report(await ownBatch(id)),
      refresh: async (id) => batches.refresh(await ownBatch(id)),
      async *events(id, options) {
        yield* batches.events(await ownBatch(id), options);
      },
      abort: async (id) => batches.abort(await ownBatch(id), asker),
      retry: async (id, options) => batches.retry(await ownBatch(id), options, asker),
      deliver: async (id, options) => batches.deliver(await ownBatch(id), options, asker),
    },
    fleet: (days) => gateway.fleet(days, team),
    // What was given up is any team's, so it shows only to those who may list it.
    checkup: async (taskQueue) =>
      (await gateway.checkup(taskQueue)).filter(
        ({ name }) => name !== 'webhooks' || (!team && hasRole(caller.roles, 'admin')),
      ),
    // The routes of these are for tokens without a team.
    prune: (options) => gateway.prune(options),
    givenUp: () => gateway.givenUp(),
    tokens: gateway.tokens,
    close: async () => {},
  };
}
