import { setTimeout as sleep } from 'node:timers/promises';
import {
  anotherRequest,
  assertLive,
  fixSettings,
  isRunning,
  notInStore,
  previewOptions,
  redactRequest,
  requestOf,
  turnsBefore,
  type Ledger,
  type Reconciler,
  type Turn,
} from '../ledger/index.ts';
import { modelSettings, type ModelDefaults, type Providers } from '../model/index.ts';
import { parseDuration } from '../protocol/duration.ts';
import { TurnFailure } from '../protocol/errors.ts';
import type { Workspace } from '../protocol/events.ts';
import {
  delivers,
  refuseAbove,
  turnRequestSchema,
  type SandboxMode,
  type TurnOptions,
  type TurnSettings,
} from '../protocol/request.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { OpeningPayload, TurnInput } from '../protocol/workflow.ts';
import type { Environments } from '../workspace/index.ts';
import type { HostRouter } from './find-host.ts';
import type { ActivityMonitor } from './monitor.ts';

export interface OpeningParts {
  ledger: Ledger;
  reconciler: Reconciler;
  monitor: ActivityMonitor;
  router: HostRouter;
  providers: Providers;
  environments: Environments;
  defaults: { taskQueue: string; maxSandbox: SandboxMode; config: ModelDefaults };
  /** Whether the namespace has pawl's search attributes. */
  isSearchable: boolean;
}

export function createOpeningActivities({
  ledger,
  reconciler,
  monitor,
  router,
  providers,
  environments,
  defaults,
  isSearchable,
}: OpeningParts) {
  const withDefaults = createSettingsFor({ providers, environments, defaults });

  /** Admits the request. It throws only where there is no turn to close. */
  async function openTurn(turnId: string, input: TurnInput): Promise<OpeningPayload> {
    const turn = await admitted(turnId, input);
    await redactRequest(ledger, turn);
    return { ...(await orError(plan(turnId))), searchableThread: isSearchable ? turn.threadId : undefined };
  }

  /** Waits until the earlier turns of the thread have ended, and ends them if the request says so. */
  function awaitThread(turnId: string): Promise<OpeningPayload> {
    return monitor.run(turnId, async (signal) => {
      const { ifBusy } = await requestOf(ledger, turnId);
      const refusal = ifBusy === 'replace' && (await orError(checkReplacement(turnId, signal)));
      if (refusal) return refusal;
      for (let wait = 50; ; wait = Math.min(wait * 1.2, 2000)) {
        const turn = await ledger.turn(turnId);
        assertLive(turn);
        const ahead = (await turnsBefore(ledger, turn)).filter(isRunning);
        if (!ahead.length) return orError(plan(turnId));
        for (const { id, lifecycle } of ahead) {
          await (ifBusy === 'replace' && !lifecycle.abortReason
            ? reconciler.abort(id, 'replaced', turn.by)
            : reconciler.reconcile(id));
        }
        await sleep(wait, undefined, { signal });
      }
    });
  }

  async function admitted(turnId: string, input: TurnInput): Promise<Turn> {
    if (typeof input === 'object' && input !== null && 'storedRequest' in input) {
      const turn = await ledger.turn(turnId);
      if (!turn) throw notInStore(turnId);
      if (turn.fingerprint !== input.storedRequest) throw anotherRequest(turnId);
      return turn;
    }
    const request = parseOrRefuse(turnRequestSchema, input ?? undefined, 'turn input');
    const admission = { id: turnId, taskQueue: defaults.taskQueue, request };
    return (await reconciler.admit(admission)).turn;
  }

  /** A turn that could not run must not cost the running one its life. */
  async function checkReplacement(turnId: string, signal: AbortSignal): Promise<undefined> {
    const turn = await ledger.turn(turnId);
    assertLive(turn);
    const { provider, sandbox } = withDefaults(await previewOptions(ledger, turnId), turn.workspace, false);
    refuseAbove(defaults.maxSandbox, sandbox);
    await providers.credentials.of(providers.get(provider), signal);
  }

  async function plan(turnId: string): Promise<OpeningPayload> {
    const turn = await fixSettings(ledger, turnId, withDefaults);
    const { settings } = turn.lifecycle;
    if (!settings) return { isQueued: true };
    const { fingerprint, title } = turn;
    // If its host is away, the workflow asks again and hears why.
    const route = await router.routeOf(turn).catch(() => undefined);
    const maxRetries = providers.get(settings.provider).max_retries;
    const waitForProviderMs = parseDuration(settings.waitForProvider ?? '');
    const fields = { fingerprint, title, model: settings.model, maxRetries, route, waitForProviderMs };
    return { plan: delivers(settings) && !turn.parent ? { ...fields, delivers: true } : fields };
  }

  return { openTurn, awaitThread };
}

/** The turn has a row by now, so a failure is its end, which the workflow records. */
function orError<Result>(work: Promise<Result>): Promise<Result | OpeningPayload> {
  return work.catch((error: unknown) => {
    if (error instanceof TurnFailure) return { error: error.error };
    throw error;
  });
}

/** Fills in what a worker has to choose. */
export function createSettingsFor({
  providers,
  environments,
  defaults,
}: Pick<OpeningParts, 'providers' | 'environments' | 'defaults'>) {
  return (options: TurnOptions, workspace: Workspace, isFirst: boolean): TurnSettings => {
    // A thread that began with no environment keeps its files as they are.
    const environment = options.environment ?? (isFirst ? environments.defaultFor(workspace) : undefined);
    environments.check(environment, workspace);
    const sandbox = defaults.maxSandbox === 'read-only' ? 'read-only' : 'workspace-write';
    return { sandbox, ...options, environment, ...modelSettings(providers, defaults.config, options) };
  };
}
