import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import {
  abortWorkflow,
  admitPastAbandoned,
  anotherRequest,
  assertLive,
  closeIfAbandoned,
  fixSettings,
  isRunning,
  notInStore,
  requestOf,
  turnsBefore,
  type Ledger,
  type Turn,
} from '../ledger/index.ts';
import type { Providers } from '../model/index.ts';
import { parseDuration } from '../protocol/duration.ts';
import { TurnFailure } from '../protocol/errors.ts';
import {
  turnRequestSchema,
  type ReasoningEffort,
  type SandboxMode,
  type TurnOptions,
  type TurnSettings,
} from '../protocol/request.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { OpeningPayload, TurnInput } from '../protocol/workflow.ts';
import type { HostRouter } from './find-host.ts';
import type { ActivityMonitor } from './monitor.ts';

export interface OpeningParts {
  ledger: Ledger;
  temporal: Client;
  monitor: ActivityMonitor;
  router: HostRouter;
  providers: Providers;
  defaults: { taskQueue: string; sandbox: SandboxMode; reasoningEffort?: ReasoningEffort };
  /** Whether the namespace has pawl's search attributes. */
  isSearchable: boolean;
}

export function createOpeningActivities({
  ledger,
  temporal,
  monitor,
  router,
  providers,
  defaults,
  isSearchable,
}: OpeningParts) {
  /** Admits the request. It throws only where there is no turn to close. */
  async function openTurn(turnId: string, input: TurnInput): Promise<OpeningPayload> {
    const { threadId } = await admitted(turnId, input);
    return { ...(await plan(turnId)), searchableThread: isSearchable ? threadId : undefined };
  }

  /** Waits until the earlier turns of the thread have ended, and ends them if the request says so. */
  function awaitThread(turnId: string): Promise<OpeningPayload> {
    return monitor.run(turnId, async (signal) => {
      const { ifBusy } = await requestOf(ledger, turnId);
      const aborted = new Set<string>();
      for (let wait = 50; ; wait = Math.min(wait * 1.2, 2000)) {
        const turn = await ledger.turn(turnId);
        assertLive(turn);
        const ahead = (await turnsBefore(ledger, turn)).filter(isRunning);
        if (!ahead.length) return plan(turnId);
        for (const { id } of ahead) {
          if (ifBusy === 'replace' && !aborted.has(id)) await abortWorkflow(ledger, temporal, id, 'replaced');
          else await closeIfAbandoned(ledger, temporal, id);
          aborted.add(id);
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
    return (await admitPastAbandoned(ledger, async () => temporal, admission)).turn;
  }

  async function plan(turnId: string): Promise<OpeningPayload> {
    try {
      const turn = await fixSettings(ledger, turnId, withDefaults);
      const { settings } = turn.lifecycle;
      if (!settings) return { isQueued: true };
      const { fingerprint, title } = turn;
      // If its host is away, the workflow asks again and hears why.
      const route = await router.routeOf(turn).catch(() => undefined);
      const maxRetries = providers.get(settings.provider).max_retries;
      const waitForProviderMs = parseDuration(settings.waitForProvider ?? '');
      return { plan: { fingerprint, title, model: settings.model, maxRetries, route, waitForProviderMs } };
    } catch (error) {
      if (error instanceof TurnFailure) return { error: error.error };
      throw error;
    }
  }

  function withDefaults(options: TurnOptions): TurnSettings {
    const { provider, model } = providers.choose(options);
    const { sandbox, reasoningEffort } = defaults;
    return { sandbox, reasoningEffort, ...options, provider: provider.name, model };
  }

  return { openTurn, awaitThread };
}
