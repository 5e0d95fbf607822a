import path from 'node:path';
import type { Client } from '@temporalio/client';
import { agentStarter } from '../activities/agents.ts';
import { IncomingCommits } from '../activities/delivery/incoming.ts';
import { createDryRun } from '../activities/dry-run.ts';
import { HostRouter } from '../activities/find-host.ts';
import { CheckWatch } from '../activities/host/check-watch.ts';
import { DiffSaver } from '../activities/host/diff-saver.ts';
import { HostedTurns } from '../activities/host/hosted-turns.ts';
import { HostLease } from '../activities/host/leases.ts';
import { LostHosts } from '../activities/host/lost-hosts.ts';
import { TurnSlots } from '../activities/host/turn-slots.ts';
import { createActivities } from '../activities/index.ts';
import { ActivityMonitor } from '../activities/monitor.ts';
import { createSettingsFor } from '../activities/open-turn.ts';
import { readItems, Reconciler, startOfContext, type Ledger } from '../ledger/index.ts';
import { Conversations, ModelClient } from '../model/index.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Host } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import { Toolbox, type Tool } from '../tools/index.ts';
import { Branches, Clones, Environments, Setups, Workspaces } from '../workspace/index.ts';
import type { Setup } from './config.ts';
import { OutboxSender } from './outbox/index.ts';

interface WiringOptions {
  setup: Setup;
  ledger: Ledger;
  temporal: Client;
  host: Host;
  log: Log;
  isSearchable: boolean;
  /** Beside the built-in ones. */
  tools?: Tool[];
  hooks?: HookFunctions;
}

export type Wiring = ReturnType<typeof wire>;

/** The one place where a worker's parts are put together. */
export function wire({ setup, ledger, temporal, host, log, isSearchable, tools, hooks }: WiringOptions) {
  const { env, config, configFolder, providers, forges, receivers, sandbox } = setup;
  const { secrets } = ledger;
  const leaseMs = config.worker.lease_ms;

  const reconciler = new Reconciler(ledger, async () => temporal, host);
  const hostLease = new HostLease(ledger, host, leaseMs, log);
  const monitor = new ActivityMonitor(ledger, reconciler, hostLease, log);
  const router = new HostRouter(ledger, hostLease, config.worker);
  const lostHosts = new LostHosts(ledger, temporal, host, leaseMs);
  const slots = new TurnSlots(ledger, host);

  const models = new ModelClient(providers, secrets, env);
  const conversations = new Conversations({
    startOf: (threadId) => startOfContext(ledger, threadId),
    read: (threadId, from) => readItems(ledger, threadId, from),
  });
  const cacheFolder = path.join(host.home, 'repositories');
  const clones = new Clones({
    host,
    cacheFolder,
    credentialCommand: config.git.credential_command,
    // A GITHUB_TOKEN that happens to be set does not displace the operator's command.
    forgeCredentials:
      config.git.credential_command && Object.keys(config.forges).length === 0
        ? undefined
        : (url, signal) => forges.of(url)?.credentials(signal),
    configFolder,
    env,
    secrets,
  });
  const environments = new Environments(config, env);
  const setups = new Setups(host, environments, config.worker.setup_cache_size);
  const workspaces = new Workspaces({ host, environments, clones, setups, log });
  const startAgent = agentStarter(ledger, workspaces);
  const toolbox = new Toolbox({
    config,
    folder: configFolder,
    env,
    sandbox,
    limits: host.limits,
    hostLease,
    startAgent,
    tools,
    hooks,
  });

  const diffs = new DiffSaver(ledger, workspaces, log);
  const checks = new CheckWatch(sandbox, workspaces);
  const hostedTurns = new HostedTurns({ ledger, monitor, toolbox, workspaces, diffs, checks, leaseMs });
  const defaults = {
    taskQueue: host.taskQueue,
    maxSandbox: host.limits.maxSandbox,
    config,
  };
  const author = `${config.git.author_name} <${config.git.author_email}>`;
  const delivery = { ledger, reconciler, monitor, host, forges, branches: new Branches(clones), author, leaseMs };
  const incoming = new IncomingCommits(delivery, workspaces);
  const settingsFor = createSettingsFor({ providers, environments, defaults });
  const checkRequest = createDryRun({ providers, forges, toolbox, workspaces, clones, settingsFor });
  const activities = createActivities({
    opening: { ledger, reconciler, monitor, router, providers, environments, defaults, isSearchable },
    acquiring: { ledger, monitor, slots, workspaces, toolbox, providers, conversations, hostedTurns, diffs, incoming },
    sampling: { ledger, monitor, models, conversations, maxRepeats: config.max_repeats, hostId: host.id },
    tools: { ledger, monitor, toolbox, sandbox, workspaces, diffs, checks, leaseMs },
    closing: { ledger, models, conversations, log },
    delivery,
    batching: { ledger, reconciler, monitor, host, forges, log, checkRequest },
  });

  const outbox = new OutboxSender({ ledger, temporal, host, log, receivers, env });

  async function start(): Promise<void> {
    await outbox.start();
    await hostLease.start();
    await hostedTurns.inherit();
    // Otherwise Temporal times those calls out.
    await lostHosts.reportOwn().catch(() => {});
  }

  async function close(): Promise<void> {
    await Promise.all([diffs.saveAll(), sandbox.close(), models.close(), toolbox.close(), forges.close()]);
    await monitor.untilIdle();
    hostedTurns.close();
    setups.close();
    await hostLease.stop();
    await outbox.close();
  }

  return { activities, reconciler, monitor, hostLease, lostHosts, slots, hostedTurns, outbox, start, close };
}
