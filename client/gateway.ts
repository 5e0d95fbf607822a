import { randomBytes } from 'node:crypto';
import type { Decision } from '../protocol/approvals.ts';
import type { Asker, NewToken, TokenSummary } from '../protocol/callers.ts';
import { noSuchTurn, UsageError } from '../protocol/errors.ts';
import type { TurnEvent } from '../protocol/events.ts';
import type { Fleet } from '../protocol/fleet.ts';
import type {
  Check,
  FollowOptions,
  Patch,
  Pruned,
  PruneOptions,
  TurnFilter,
  TurnRecord,
  TurnSummary,
} from '../protocol/operations.ts';
import type { Scheduling, TurnRequest } from '../protocol/request.ts';
import type { GivenUp } from '../protocol/webhooks.ts';
import type { Batches } from './batches.ts';
import type { Deliveries } from './deliveries.ts';

export type { FollowOptions };

export interface Tokens {
  create(token: NewToken): Promise<string>;
  list(): Promise<TokenSummary[]>;
  revoke(name: string): Promise<void>;
}

/** A way to reach turns. An unknown id is a `UsageError` everywhere but in `find`. */
export interface Gateway {
  readonly deliveries: Deliveries;
  readonly batches: Batches;
  readonly tokens: Tokens;
  start(id: string, request: TurnRequest, scheduling?: Scheduling, asker?: Asker): Promise<TurnSummary>;
  find(id: string): Promise<TurnSummary | undefined>;
  list(filter: TurnFilter): Promise<TurnSummary[]>;
  events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent>;
  abort(id: string, asker?: Asker): Promise<void>;
  steer(id: string, text: string, asker?: Asker): Promise<void>;
  decide(id: string, decision: Decision): Promise<void>;
  record(id: string): Promise<TurnRecord>;
  /** The thread's whole change up to this turn, or only the turn's. */
  diff(id: string, options: { turnOnly?: boolean }): Promise<Patch>;
  prune(options: PruneOptions): Promise<Pruned>;
  /** The webhooks and traces that were never taken, newest first. */
  givenUp(): Promise<GivenUp[]>;
  /** Whether the store and Temporal answer, and workers serve the queue. */
  checkup(taskQueue?: string): Promise<Check[]>;
  fleet(days: number, team?: string): Promise<Fleet>;
  close(): Promise<void>;
}

export async function getTurn(gateway: Gateway, id: string): Promise<TurnSummary> {
  const turn = await gateway.find(id);
  if (!turn) throw noSuchTurn(id);
  return turn;
}

/** Short enough to type, and ids of later turns sort later. */
export const newTurnId = () => `${Math.floor(Date.now() / 1000).toString(36)}-${randomBytes(5).toString('hex')}`;

export class ClientClosed extends UsageError {
  constructor() {
    super('The client is closed.');
  }
}
