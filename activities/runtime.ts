import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import type { Config } from '../protocol/config.ts';
import { describeError } from '../protocol/errors.ts';
import type { Store } from '../store/store.ts';
import { Supervisor } from './commands/supervisor.ts';
import { Conversations } from './sampling/conversation.ts';
import { ModelClient } from './sampling/model-client.ts';
import type { Providers } from './sampling/providers.ts';
import type { Sandbox } from './sandbox/sandbox.ts';
import { builtInTools } from './tools/built-in.ts';
import type { Tool } from './tools/tool.ts';
import { Toolbox } from './tools/toolbox.ts';
import { Diffs } from './workspace/diffs.ts';
import { Workspaces } from './workspace/workspaces.ts';

export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** A PAWL_HOME, and the workers that use it. */
export interface Host {
  id: string;
  /** For people. */
  name: string;
  home: string;
  /** The task queue on which its tools run. */
  queue: string;
  /** pawl's own files, which no command may read. */
  privatePaths: string[];
}

export interface RuntimeOptions {
  store: Store;
  temporal: Client;
  config: Config;
  host: Host;
  providers: Providers;
  sandbox: Sandbox;
  env: NodeJS.ProcessEnv;
  log: Log;
  /** Beside the built-in ones. */
  tools?: Tool[];
}

/** What the activities of one worker share. */
export class Runtime {
  readonly store: Store;
  readonly temporal: Client;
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
  readonly #supervisor: Supervisor;
  readonly #draining = new AbortController();
  readonly #graceOver = new AbortController();
  readonly #background = new Set<Promise<unknown>>();

  constructor({ store, temporal, config, host, providers, sandbox, env, log, tools = [] }: RuntimeOptions) {
    this.store = store;
    this.temporal = temporal;
    this.config = config;
    this.host = host;
    this.providers = providers;
    this.sandbox = sandbox;
    this.log = log;
    this.#supervisor = new Supervisor(store.secrets);
    this.models = new ModelClient(providers, store.secrets, env);
    this.conversations = new Conversations(store);
    this.toolbox = new Toolbox([...builtInTools({ supervisor: this.#supervisor, sandbox }), ...tools]);
    this.workspaces = new Workspaces(host, config);
    this.diffs = new Diffs(store, this.workspaces, log);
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

  drain(graceMs: number): void {
    this.#draining.abort();
    setTimeout(() => this.#graceOver.abort(), graceMs).unref();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#background, this.diffs.saveAll(), this.#supervisor.close(), this.models.close()]);
  }
}
