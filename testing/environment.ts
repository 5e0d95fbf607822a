import { mkdir, mkdtemp, realpath } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { connect, createWorker, type PawlClient, type WorkerOptions } from '../index.ts';
import type { ConfigInput } from '../protocol/config.ts';
import { joinLocalServer } from '../workers/local/server.ts';
import { removeTree } from '../workspace/index.ts';
import { ScriptedModel, type Script } from './scripted-model.ts';

export interface TestEnvironment {
  client: PawlClient;
  model: ScriptedModel;
  /** An empty folder to work in. */
  workspace: string;
  /** Variables that point other processes, or other Temporal clients, at this environment. */
  env: NodeJS.ProcessEnv & { TEMPORAL_ADDRESS: string };
  close: () => Promise<void>;
}

export interface TestOptions extends Omit<WorkerOptions, 'env' | 'config'> {
  script?: Script;
  /** The provider `scripted` is added to it, and is the default. */
  config?: ConfigInput;
}

const ignore = () => {};

/** The process's environment, less whatever would lead to a real cluster, store or provider. */
export function isolatedEnv(home: string): NodeJS.ProcessEnv {
  const leadsOut = /^(PAWL_(?!TEMPORAL_BIN)|TEMPORAL_|OPENAI_|ANTHROPIC_)|_proxy$/i;
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !leadsOut.test(name))),
    PAWL_HOME: home,
  };
}

/** A real Temporal server, store and worker in a scratch folder, with a scripted model. */
export async function startTestEnvironment({ script, config, ...options }: TestOptions = {}): Promise<TestEnvironment> {
  const root = await realpath(await mkdtemp(path.join(tmpdir(), 'pawl-environment-')));
  const undo: (() => Promise<unknown>)[] = [() => removeTree(root)];
  const close = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  try {
    const workspace = path.join(root, 'workspace');
    await mkdir(workspace);
    const model = await ScriptedModel.start(script);
    undo.push(() => model.close());
    const own = isolatedEnv(path.join(root, 'home'));
    const server = await joinLocalServer({ env: own });
    undo.push(() => server.leave());

    const env = { ...own, TEMPORAL_ADDRESS: server.address, PAWL_TASK_QUEUE: options.taskQueue };
    const providers = { ...config?.providers, scripted: { base_url: model.url, ...config?.providers?.scripted } };
    const log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
    const worker = await createWorker({
      log,
      ...options,
      env,
      config: { model: 'scripted', provider: 'scripted', ...config, providers },
    });
    undo.push(() => worker.drain({ graceMs: 0 }));
    const client = await connect({ env });
    undo.push(() => client.close());
    return { client, model, workspace, env, close };
  } catch (error) {
    await close();
    throw error;
  }
}
