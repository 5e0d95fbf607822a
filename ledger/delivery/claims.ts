// A delivery is claimed as a call is. But its outcome can be looked up, so a lapsed claim passes to the next attempt.

import type { DeliverOptions, Delivery, DeliveryStatus, PullState, PushPlan } from '../../protocol/delivery.ts';
import { TurnStopped, UsageError, type TurnError } from '../../protocol/errors.ts';
import { delivers, type TurnOptions } from '../../protocol/request.ts';
import { pawlCommand } from '../../protocol/text.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { requestOf, runningTurnsOf, turnsBefore } from '../queries.ts';
import { isRunning, type Turn } from '../turn.ts';

export interface DeliveryClaim {
  turnId: string;
  owner: string;
  leaseMs: number;
}

/** The reconciler, which itself depends on this module. */
interface WorkflowStarter {
  ensureWorkflow(type: string, workflowId: string, taskQueue: string, input: object): Promise<void>;
}

const deliveryOptionsIn = ({ pr, branch, base, title, draft }: TurnOptions) => ({ pr, branch, base, title, draft });

/** The turn has its answer. If it delivers, it does not end before that. */
export async function deliverBeforeEnd(tx: TurnTransaction): Promise<void> {
  const { id, parent, taskQueue, lifecycle } = tx.turn;
  if (parent || !lifecycle.settings || !delivers(lifecycle.settings)) return;
  const { watch, maxRounds } = await requestOf(tx, id);
  tx.edit('delivery').dueDelivery = {
    ...deliveryOptionsIn(lifecycle.settings),
    watch,
    maxRounds,
    taskQueue,
    at: tx.now,
    by: tx.turn.by,
  };
}

/** Asks for a finished turn to be delivered, unless all of that is done or under way. */
export function requestDelivery(
  ledger: Ledger,
  turnId: string,
  request: DeliverOptions & { taskQueue: string; by?: string },
): Promise<Turn> {
  return ledger.update(turnId, async (tx) => {
    const { turn } = tx;
    const delivery = tx.edit('delivery');
    if (turn.parent) throw new UsageError(`Turn ${turnId} is a sub-agent's. Deliver ${turn.parent.rootId} instead.`);
    const given = Object.fromEntries(Object.entries(request).filter(([, value]) => value !== undefined));
    const wanted = { ...deliveryOptionsIn(turn.lifecycle.settings ?? {}), ...(given as typeof request), at: tx.now };
    wanted.pr ||= wanted.watch;
    const { delivered, dueDelivery } = delivery;
    const isSameBranch = delivered?.branch === (request.branch ?? delivered?.branch);
    // An error answers the request that met it, and not this one.
    delivery.deliveryError = null;
    if (dueDelivery && request.branch && request.branch !== (dueDelivery.branch ?? delivery.pushPlan?.branch))
      throw new UsageError(`Turn ${turnId} is being pushed. Ask for another branch afterwards.`, 'conflict');
    if (delivered && isSameBranch && (delivered.number || !wanted.pr) && !wanted.watch) return turn;

    const [running] = await runningTurnsOf(tx, turn.threadId);
    if (running) throw new UsageError(`Turn ${running.id} of this thread is still running. Wait for it.`, 'conflict');
    if (dueDelivery && wanted.pr && !dueDelivery.pr)
      throw new UsageError(`Turn ${turnId} is being pushed. Ask for its pull request afterwards.`, 'conflict');
    delivery.dueDelivery ??= { ...wanted, branch: request.branch ?? delivered?.branch ?? wanted.branch };
    return turn;
  });
}

/** Starts the workflow of a finished turn's delivery, unless it is running. */
export async function startDelivery(reconciler: WorkflowStarter, turn: Turn): Promise<void> {
  const due = turn.delivery.dueDelivery;
  if (due && !isRunning(turn))
    await reconciler.ensureWorkflow('deliver', deliveryIdOf(turn.id, due.at), due.taskQueue, { turnId: turn.id });
}

const deliveryIdOf = (turnId: string, at: number) => `${turnId}~deliver-${at}`;

export function deliveryStatusOf({ id, taskQueue, delivery }: Turn): DeliveryStatus {
  const { dueDelivery, delivered, deliveryError } = delivery;
  return {
    turnId: id,
    pending: dueDelivery !== null,
    workflowId: dueDelivery && deliveryIdOf(id, dueDelivery.at),
    taskQueue: dueDelivery?.taskQueue ?? taskQueue,
    delivery: delivered,
    error: deliveryError,
  };
}

const isWanted = (turn: Turn) => turn.delivery.dueDelivery !== null && !(isRunning(turn) && turn.lifecycle.abortReason);

export function claimDelivery(ledger: Ledger, { turnId, owner, leaseMs }: DeliveryClaim) {
  return ledger.update(turnId, (tx) => {
    const { turn, now } = tx;
    if (isRunning(turn) && turn.lifecycle.abortReason) throw new TurnStopped();
    if (!isWanted(turn)) return { type: 'ended' } as const;
    const { deliverer } = turn.delivery;
    if (deliverer && deliverer.owner !== owner && deliverer.until > now) return { type: 'busy' } as const;
    tx.edit('delivery').deliverer = { owner, until: now + leaseMs };
    return { type: 'claimed', turn } as const;
  });
}

/** False once the attempt must stop. */
export function renewDelivery(ledger: Ledger, { turnId, owner, leaseMs }: DeliveryClaim): Promise<boolean> {
  return ledger.update(turnId, (tx) => {
    if (tx.turn.delivery.deliverer?.owner !== owner || !isWanted(tx.turn)) return false;
    tx.edit('delivery').deliverer = { owner, until: tx.now + leaseMs };
    return true;
  });
}

export function releaseDelivery(ledger: Ledger, { turnId, owner }: DeliveryClaim): Promise<void> {
  return ledger.update(turnId, (tx) => {
    if (tx.turn.delivery.deliverer?.owner === owner) tx.edit('delivery').deliverer = null;
  });
}

function asDeliverer(ledger: Ledger, { turnId, owner }: DeliveryClaim, change: (tx: TurnTransaction) => unknown) {
  return ledger.update(turnId, async (tx) => {
    if (tx.turn.delivery.deliverer?.owner !== owner) throw new Error('another attempt has taken the delivery over');
    await change(tx);
  });
}

/** Before the push, so that a later attempt knows the commit when it finds it on the branch. */
export const recordPushPlan = (ledger: Ledger, claim: DeliveryClaim, plan: PushPlan) =>
  asDeliverer(ledger, claim, (tx) => {
    if (!isWanted(tx.turn)) throw new TurnStopped();
    tx.edit('delivery').pushPlan = plan;
  });

export const recordDelivery = (ledger: Ledger, claim: DeliveryClaim, delivered: Delivery) =>
  asDeliverer(ledger, claim, (tx) => {
    const delivery = tx.edit('delivery');
    // Delivered anew to another branch, the turn has another pull request or none.
    if (delivered.number !== delivery.delivered?.number) delivery.pullState = delivered.number ? 'open' : null;
    delivery.delivered = delivered;
  });

/** Nothing is left to do. A turn that has ended has no more events, so only its summary says so. */
export const completeDelivery = (ledger: Ledger, claim: DeliveryClaim) =>
  asDeliverer(ledger, claim, async (tx) => {
    const { delivered, dueDelivery, pushPlan } = tx.turn.delivery;
    tx.edit('delivery').deliverer = null;
    if (!isWanted(tx.turn)) return;
    tx.edit('delivery').dueDelivery = null;
    // A turn that changed nothing has the thread's delivery, and no news of it.
    const isSame = ({ delivery }: Turn) =>
      delivery.delivered?.branch === delivered?.branch && delivery.delivered?.number === delivered?.number;
    if (delivered && (pushPlan || !(await turnsBefore(tx, tx.turn)).some(isSame)))
      tx.announce({ type: 'Delivered', ...delivered }, dueDelivery?.at ?? tx.now);
  });

/** Ends the delivery of a finished turn. */
export function failDelivery(ledger: Ledger, turnId: string, error: TurnError): Promise<void> {
  return ledger.update(turnId, (tx) => {
    if (tx.turn.delivery.dueDelivery) Object.assign(tx.edit('delivery'), { dueDelivery: null, deliveryError: error });
  });
}

/** For a turn that ends without its delivery. False while an attempt may still be pushing. */
export function cancelDelivery(tx: TurnTransaction): boolean {
  const delivery = tx.edit('delivery');
  if (delivery.dueDelivery) tx.wakeWatchers();
  const wasDue = delivery.dueDelivery !== null;
  delivery.dueDelivery = null;
  if (wasDue && delivery.pushPlan) {
    const command = pawlCommand('deliver', tx.turn.id);
    tx.warnOnce(
      `The branch ${delivery.pushPlan.branch} may have this turn's commit. To do what is missing: ${command}`,
    );
  }
  return !delivery.deliverer || delivery.deliverer.until <= tx.now;
}

export function markChecked(tx: TurnTransaction): void {
  tx.edit('delivery').isChecked = true;
}

export function markMerged(tx: TurnTransaction, head: string): void {
  tx.edit('delivery').mergedHead = head;
}

export function recordPullState(ledger: Ledger, turnId: string, state: PullState): Promise<void> {
  return ledger.update(turnId, (tx) => void (tx.edit('delivery').pullState = state));
}
