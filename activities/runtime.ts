import { setMaxListeners } from 'node:events';
import path from 'node:path';
import type { Client } from '@temporalio/client';
import { Conversations, ModelClient, type Providers } from '../model/index.ts';
import type { Config } from '../protocol/config.ts';
import { describeError } from '../protocol/errors.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Log } from '../protocol/operations.ts';
import type { Sandbox } from '../sandbox/index.ts';
import type { Store } from '../store/index.ts';
import { Hooks, McpServers, Sessions, ShellRules, Toolbox, type Tool } from '../tools/index.ts';
import { Clones } from '../workspace/index.ts';
import type { Host } from './host/host.ts';
import { Presence } from './host/presence.ts';
import { Seats } from './host/seats.ts';
import { Tenants } from './host/tenants.ts';
import { builtInTools } from './tools/built-in.ts';
import { Diffs } from './workspace/diffs.ts';
import { Workspaces } from './workspace/workspaces.ts';

interface RuntimeOptions {
  store: Store;
  temporal: Client;
  /** Whether the namespace has pawl's search attributes. */
  isSearchable: boolean;
  config: Config;
  /** Where the operator's programs run. */
  configFolder: string;
  host: Host;
  providers: Providers;
  sandbox: Sandbox;
  env: NodeJS.ProcessEnv;
  log: Log;
  /** Beside the built-in ones. */
  tools?: Tool[];
  hooks?: HookFunctions;
}

/** What the activities of one worker share. */
export class Runtime {
  readonly store: Store;
  readonly temporal: Client;
  readonly isSearchable: boolean;
  readonly config: Config;
  readonly host: Host;
  readonly providers: Providers;
  readonly sandbox: Sandbox;
  readonly log: Log;
  readonly models: ModelClient;
  readonly conversations: Conversations;
  readonly toolbox: Toolbox;
  readonly workspaces: Workspaces;
  readonly diffs: Diffs;
  readonly clones: Clones;
  readonly sessions: Sessions;
  readonly mcp: McpServers;
  readonly hooks: Hooks;
  readonly rules: ShellRules;
  readonly presence: Presence;
  readonly seats: Seats;
  readonly tenants = new Tenants(this);
  readonly #queues = new Map<string, Promise<unknown>>();
  readonly #draining = new AbortController();
  readonly #graceOver = new AbortController();
  readonly #background = new Set<Promise<unknown>>();

  constructor(options: RuntimeOptions) {
    const { store, temporal, config, configFolder, host, providers, sandbox, env, log, tools = [], hooks } = options;
    this.isSearchable = options.isSearchable;
    this.store = store;
    this.temporal = temporal;
    this.config = config;
    this.host = host;
    this.providers = providers;
    this.sandbox = sandbox;
    this.log = log;
    this.models = new ModelClient(providers, store.secrets, env);
    this.conversations = new Conversations(store);
    this.clones = new Clones({
      cacheFolder: path.join(host.home, 'repositories'),
      credentialCommand: config.git.credential_command,
      configFolder,
      env,
      secrets: store.secrets,
    });
    this.workspaces = new Workspaces(this);
    this.presence = new Presence(store, host, config.worker.lease_ms, log);
    this.seats = new Seats(store, host);
    this.diffs = new Diffs(store, this.workspaces, log);
    this.sessions = new Sessions(sandbox, this.presence);
    this.mcp = new McpServers({ servers: config.mcp_servers, folder: configFolder, env, secrets: store.secrets });
    this.hooks = new Hooks({ commands: config.hooks, functions: hooks, folder: configFolder, env, sandbox });
    this.rules = new ShellRules(config.approval);
    this.toolbox = new Toolbox([...builtInTools(this), ...tools], this.mcp);
    setMaxListeners(0, this.draining, this.graceOver);
  }

  /** Fires when the worker starts to shut down: whatever another worker can take over stops. */
  get draining(): AbortSignal {
    return this.#draining.signal;
  }

  /** Fires when running tools have had their time to finish. */
  get graceOver(): AbortSignal {
    return this.#graceOver.signal;
  }

  /** Work that no activity waits for, but that a shutdown does. */
  inBackground(work: Promise<unknown>): void {
    const tracked = work
      .catch((error: unknown) => this.log.warn({ error: describeError(error) }, 'background work failed'))
      .finally(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  /** Runs `work` after all earlier work of the same name has ended. */
  oneAtATime<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#queues.get(name) ?? Promise.resolve()).then(work);
    const ended = result.catch(() => {}).finally(() => this.#queues.get(name) === ended && this.#queues.delete(name));
    this.#queues.set(name, ended);
    return result;
  }

  async start(): Promise<void> {
    this.toolbox.checkNames();
    await this.presence.start();
    await this.tenants.inherit();
  }

  drain(graceMs: number): void {
    this.#draining.abort();
    setTimeout(() => this.#graceOver.abort(), graceMs).unref();
  }

  async close(): Promise<void> {
    await Promise.all([this.diffs.saveAll(), this.sandbox.close(), this.models.close(), this.mcp.close()]);
    while (this.#background.size) await Promise.all(this.#background);
    this.tenants.close();
    await this.presence.stop();
  }
}
