// The store and Temporal cannot change in one transaction. So a change is stored first, and `reconcile` then does what
// the turn's row calls for. Whoever made the change tries at once. Followers and workers try again until it is done.
import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import type { Decision } from '../protocol/approvals.ts';
import { describeError, turnError, UsageError, type TurnError } from '../protocol/errors.ts';
import type { AbortReason } from '../protocol/events.ts';
import type { Host } from '../protocol/hosts.ts';
import type { Scheduling } from '../protocol/request.ts';
import { asCodeSpan, pawlCommand } from '../protocol/text.ts';
import { DECIDED_SIGNAL, type Ending, type TurnInput } from '../protocol/workflow.ts';
import { confirmSignalled, decideApproval } from './approvals.ts';
import type { Ledger } from './ledger.ts';
import { admit, confirmStart, ThreadBusy, withdrawTurn, type Admission } from './lifecycle/admission.ts';
import { closeTurn, stopTurn } from './lifecycle/closing.ts';
import { requestOf, turnsToReconcile } from './queries.ts';
import { isRunning, type Turn } from './turn.ts';

const OPEN = ['RUNNING', 'PAUSED', 'CONTINUED_AS_NEW'];
const DEADLINE_MS = 5000;
/** A turn that has just been admitted is left to its client for this long. */
const GRACE_MS = 15_000;
const QUIET_MS = 5000;
/** A larger request goes to the workflow by reference. */
const INLINE_REQUEST_CHARACTERS = 16 * 1024;
/** gRPC's INVALID_ARGUMENT, PERMISSION_DENIED and FAILED_PRECONDITION: nothing was started, and nothing would be. */
const REFUSALS = new Set<unknown>([3, 7, 9]);

/** `unrelated`: a running workflow of another type has the id. */
export type WorkflowState = 'running' | 'closed' | 'failed' | 'missing' | 'unrelated';

/** Keeps turns' rows and their workflows in step. */
export class Reconciler {
  readonly #ledger: Ledger;
  readonly #temporal: () => Promise<Client>;
  /** Set in a worker. */
  readonly #host: Pick<Host, 'id' | 'taskQueue'> | undefined;
  #namespaceId: string | undefined;

  constructor(ledger: Ledger, temporal: () => Promise<Client>, host?: Pick<Host, 'id' | 'taskQueue'>) {
    this.#ledger = ledger;
    this.#temporal = temporal;
    this.#host = host;
  }

  /** Admits a request. A turn whose workflow is gone does not keep its thread busy. */
  async admit(admission: Admission): Promise<{ turn: Turn; isNew: boolean }> {
    const namespaceId = await this.ownNamespaceId();
    for (;;) {
      try {
        return await admit(this.#ledger, { ...admission, namespaceId });
      } catch (error) {
        if (!(error instanceof ThreadBusy)) throw error;
        await this.reconcile(error.turnId);
        if ((await this.#ledger.turn(error.turnId))?.lifecycle.status === 'running') throw error;
      }
    }
  }

  /** Admits a request, and starts its workflow unless it has one. After a `UsageError` there is no turn. */
  async start(admission: Admission & { scheduling: Scheduling }): Promise<Turn> {
    const { turn, isNew } = await this.admit(admission);
    try {
      await (isNew ? this.#startWorkflow(turn, admission.scheduling) : this.reconcile(turn.id));
    } catch (error) {
      if (error instanceof UsageError) {
        if (isNew) await withdrawTurn(this.#ledger, turn);
        throw error;
      }
      const advice = `A worker starts it once Temporal answers. To end it instead: ${pawlCommand('abort', turn.id)}`;
      throw new Error(`Turn ${turn.id} is stored, but Temporal may not have started it. ${advice}`, { cause: error });
    }
    return turn;
  }

  /** The store hears first: that stops running work at once, even while no worker can take a workflow task. */
  async abort(turnId: string, reason: AbortReason, by?: string): Promise<void> {
    await stopTurn(this.#ledger, turnId, reason, by);
    await this.reconcile(turnId);
  }

  /** A person's answer to an approval request. It stands once it is stored, whether or not Temporal is there. */
  async decide(turnId: string, decision: Decision): Promise<void> {
    const rootId = await decideApproval(this.#ledger, turnId, decision);
    await this.reconcile(rootId).catch(() => {});
  }

  /** Starts one of pawl's other workflows, whose state is in the store. One that is running stays, unless this `replaces` it. */
  async ensureWorkflow(
    type: string,
    workflowId: string,
    taskQueue: string,
    input: object,
    replaces = false,
  ): Promise<void> {
    const workflowIdConflictPolicy = replaces ? 'TERMINATE_EXISTING' : 'FAIL';
    await this.#ask((client) =>
      client.workflow.start(type, { workflowId, taskQueue, args: [input], workflowIdConflictPolicy }),
    );
  }

  /** The type of the open workflow that has this id, if there is one. */
  async openTypeOf(workflowId: string): Promise<string | undefined> {
    const workflow = await this.#ask((client) => client.workflow.getHandle(workflowId).describe());
    return workflow && OPEN.includes(workflow.status.name) ? workflow.type : undefined;
  }

  /** Has a worker do something that only it can, and that changes nothing but what the store has seen. */
  async askWorker<Result>(type: string, taskQueue: string, input: unknown): Promise<Result> {
    const options = {
      workflowId: `${type}~${randomUUID()}`,
      taskQueue,
      args: [input],
      workflowExecutionTimeout: 600_000,
    };
    return (await (await this.#temporal()).workflow.execute(type, options)) as Result;
  }

  /** Looks at some of the quiet turns. A worker does this every few seconds. */
  async sweep(hostId: string): Promise<void> {
    const failures: unknown[] = [];
    for (const turnId of await turnsToReconcile(this.#ledger, hostId, QUIET_MS)) {
      await this.reconcile(turnId).catch((error: unknown) => failures.push(error));
    }
    if (failures.length) throw failures[0];
  }

  /** Brings a running turn and its workflow into step, and says how it found the workflow. Safe to repeat. */
  async reconcile(turnId: string): Promise<WorkflowState | undefined> {
    const ledger = this.#ledger;
    // The row is read first: a turn that has been opened by then is known to have had a workflow.
    const turn = await ledger.turn(turnId);
    if (!turn || !isRunning(turn)) return undefined;
    const { pendingStart, abortReason } = turn.lifecycle;
    const state = await this.stateOf(turnId);

    if (state === 'running') {
      if (pendingStart) await confirmStart(ledger, turnId);
      if (abortReason) await this.#signalAbort(turn);
      await this.#signalAnswers(turn);
    } else if (abortReason) {
      await this.#close(turn, { type: 'aborted', reason: abortReason });
    } else if (pendingStart && (state === 'missing' || state === 'unrelated')) {
      if (await this.#isOfThisCluster(turn)) await this.#startLate(turn, pendingStart);
    } else if (await this.#isAbandoned(turn, state)) {
      // No workflow code runs after a terminate or a delete, so whoever finds the turn open closes it.
      const error = state === 'failed' ? await this.#errorOf(turnId) : undefined;
      await this.#close(turn, error ? { type: 'failed', error } : { type: 'aborted', reason: 'terminated' });
    }
    return state;
  }

  /** Of the latest run, so a reset or a continue-as-new counts as running. */
  async stateOf(turnId: string): Promise<WorkflowState> {
    const workflow = await this.#ask((client) => client.workflow.getHandle(turnId).describe());
    if (!workflow) return 'missing';
    const isOpen = OPEN.includes(workflow.status.name);
    if (workflow.type !== 'turn') return isOpen ? 'unrelated' : 'missing';
    return isOpen ? 'running' : workflow.status.name === 'FAILED' ? 'failed' : 'closed';
  }

  async #isAbandoned(turn: Turn, state: Exclude<WorkflowState, 'running'>): Promise<boolean> {
    const { pendingStart, settings, hasStarted } = turn.lifecycle;
    const isClosed = state === 'closed' || state === 'failed';
    // A sub-agent's workflow is its parent's to start, and closing the parent closes it.
    if (turn.parent && !hasStarted && !isClosed) return false;
    // A closed workflow may be an earlier holder of the id, and a missing one may be about to start.
    const mayBeStarting = isClosed ? pendingStart : !settings;
    if (mayBeStarting && (await this.#ledger.now()) - turn.createdAt < GRACE_MS) return false;
    return isClosed || this.#isOfThisCluster(turn);
  }

  /** A process that is pointed at the wrong cluster finds no workflow at all, and must not act on that. */
  async #isOfThisCluster({ namespaceId, taskQueue, placement }: Turn): Promise<boolean> {
    if (namespaceId === (await this.ownNamespaceId())) return true;
    // The turn is from a version that noted no namespace, or its own host has moved to this cluster.
    return taskQueue === this.#host?.taskQueue && (!namespaceId || placement.host === this.#host.id);
  }

  async ownNamespaceId(): Promise<string | undefined> {
    const describe = (client: Client) =>
      client.workflowService.describeNamespace({ namespace: client.options.namespace });
    return (this.#namespaceId ??= (await this.#ask(describe))?.namespaceInfo?.id ?? undefined);
  }

  /** Its client may have been told that the turn is stored, so a refusal is the turn's end, for all to see. */
  async #startLate(turn: Turn, scheduling: Scheduling): Promise<void> {
    await this.#startWorkflow(turn, scheduling).catch((error: unknown) => {
      if (!(error instanceof UsageError)) throw error;
      return this.#close(turn, { type: 'failed', error: turnError('InvalidRequest', error.message) });
    });
  }

  /** Throws a `UsageError` if Temporal would never start it. */
  async #startWorkflow(turn: Turn, { priority: priorityKey, fairnessKey, fairnessWeight }: Scheduling): Promise<void> {
    const ledger = this.#ledger;
    const [client, request, now] = await Promise.all([this.#temporal(), requestOf(ledger, turn.id), ledger.now()]);
    const isSmall = JSON.stringify(request).length <= INLINE_REQUEST_CHARACTERS;
    const input: TurnInput = isSmall ? request : { storedRequest: turn.fingerprint };
    const isLate = now - turn.createdAt > QUIET_MS;
    try {
      await client.workflow.start('turn', {
        workflowId: turn.id,
        taskQueue: turn.taskQueue,
        args: [input],
        staticSummary: asCodeSpan(turn.title),
        memo: Object.keys(turn.labels).length ? turn.labels : undefined,
        priority: { priorityKey, fairnessKey: fairnessKey ?? turn.team, fairnessWeight },
        startDelay: Math.max(0, turn.startsAt - (isLate ? now : turn.createdAt)) || undefined,
        // An id that the store did not know is free, whatever ran under it before.
        workflowIdReusePolicy: 'ALLOW_DUPLICATE',
      });
    } catch (error) {
      const { name, cause } = error as Error & { cause?: { code?: number; details?: string } };
      if (REFUSALS.has(cause?.code)) throw new UsageError(`Temporal refuses to start the turn: ${cause?.details}`);
      if (name !== 'WorkflowExecutionAlreadyStartedError') throw error;
      if ((await this.stateOf(turn.id)) === 'unrelated') {
        throw new UsageError(`The id ${turn.id} belongs to a workflow that is not pawl's. Choose another.`, 'conflict');
      }
    }
    await confirmStart(ledger, turn.id);
  }

  async #signalAbort({ id, taskQueue, fingerprint, startsAt, createdAt }: Turn): Promise<void> {
    if (startsAt === createdAt) return this.#ask((client) => client.workflow.getHandle(id).signal('abort'));
    // Only this kind of signal cuts a start delay short. The policy keeps it from starting anything.
    const options = { workflowId: id, taskQueue, args: [{ storedRequest: fingerprint }], signal: 'abort' };
    await this.#ask((client) =>
      client.workflow.signalWithStart('turn', { ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' }),
    );
  }

  async #signalAnswers(root: Turn): Promise<void> {
    for (const { turnId, approvalId } of root.approvals.unsignalled) {
      await this.#ask((client) => client.workflow.getHandle(turnId).signal(DECIDED_SIGNAL, approvalId));
      await confirmSignalled(this.#ledger, root.id, approvalId);
    }
  }

  /** What a failed workflow could not record itself. */
  async #errorOf(turnId: string): Promise<TurnError> {
    const client = await this.#temporal();
    const failed = await client.workflow
      .getHandle(turnId)
      .result()
      .catch((error: unknown) => error);
    const envelope = (failed as { cause?: { details?: { error?: TurnError }[] } }).cause?.details?.[0];
    const message = `The turn's workflow failed before it could close the turn: ${describeError(failed)}. Look at the workspace before you resume.`;
    return envelope?.error ?? turnError('Fatal', message);
  }

  async #close({ id }: Turn, ending: Ending): Promise<void> {
    await this.#ledger.throughOutage(() => closeTurn(this.#ledger, id, ending));
  }

  /** One request, within a deadline. Undefined if its workflow is not there, or has ended. */
  async #ask<Answer>(request: (client: Client) => Promise<Answer>): Promise<Answer | undefined> {
    const client = await this.#temporal();
    try {
      return await client.withDeadline(Date.now() + DEADLINE_MS, () => request(client));
    } catch (error) {
      if (['WorkflowNotFoundError', 'WorkflowExecutionAlreadyStartedError'].includes((error as Error).name))
        return undefined;
      throw error;
    }
  }
}
