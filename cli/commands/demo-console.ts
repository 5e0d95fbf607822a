// `pawl demo --console`: a real server and worker, with one of each thing that the console shows.

import { once } from 'node:events';
import path from 'node:path';
import { execa } from 'execa';
import { z } from 'zod';
import { clusterAccess, openGateway } from '../../client/open-gateway.ts';
import { defineTool } from '../../protocol/custom-tools.ts';
import type { SandboxMode } from '../../protocol/request.ts';
import { startServer } from '../../server/server.ts';
import { callTool, exec, fault, patch, reply, say, startTestEnvironment } from '../../testing/index.ts';
import type { ModelRequest, Step, TestEnvironment } from '../../testing/index.ts';
import { createLog, installTemporalRuntime } from '../../workers/log.ts';
import { secrets, stopSignal, warn } from '../terminal.ts';
import { createRepository, demoPrompt, demoScript } from './demo-project.ts';

const prompts = {
  fix: demoPrompt,
  version: 'Set the version for the first release.',
  publish: 'Publish the package to the registry.',
  license: 'Add a licence notice.',
  refused: 'Add a licence notice, in the legacy format.',
};

const scripts: Record<string, Step[]> = {
  [prompts.fix]: demoScript,
  [prompts.version]: [
    reply(say('package.json has no version yet.'), exec('call_version', 'npm pkg set version=1.0.0')),
    reply(say('That is all that I had to do.')),
  ],
  [prompts.publish]: [
    reply(say('Publishing version 1.0.0.'), callTool('call_publish', 'publish', { version: '1.0.0' })),
  ],
  [prompts.license]: [
    reply(patch('call_add', '*** Add File: NOTICE', '+Licensed under Apache 2.0.')),
    reply(say('Added NOTICE.')),
  ],
  [prompts.refused]: [fault.status(400, 'The scripted model refuses this item on purpose.')],
};

const publish = defineTool({
  name: 'publish',
  description: 'Publishes the package.',
  input: z.object({ version: z.string() }),
  run: () => Promise.reject(new Error('the demo crashes this tool on purpose')),
});

/** The examples run one at a time, so the replies can wait in one line. */
class DemoModel {
  #steps: Step[] = [];
  readonly #later = reply(say('This model is scripted, so this is all that it has to say.'));

  play(...played: string[]): void {
    this.#steps = played.flatMap((prompt) => scripts[prompt] ?? []);
  }

  answer = (request: ModelRequest) => {
    const step = this.#steps.shift() ?? this.#later;
    return typeof step === 'function' ? step(request) : step;
  };
}

async function runExamples({ client, workspace }: TestEnvironment, model: DemoModel, sandbox?: SandboxMode) {
  async function project(name: string) {
    stopSignal().throwIfAborted();
    await createRepository(path.join(workspace, name));
    return { path: path.join(workspace, name) };
  }
  for (const id of ['fix', 'publish'] as const) {
    model.play(prompts[id]);
    await (await client.start({ id, prompt: prompts[id], workspace: await project(id), sandbox })).result();
  }

  const tasks = [];
  for (const name of ['api', 'web', 'billing', 'legacy'])
    tasks.push({ name, workspace: await project(name), ...(name === 'legacy' && { prompt: prompts.refused }) });
  model.play(...tasks.map(({ prompt = prompts.license }) => prompt));
  await (await client.startBatch({ id: 'notices', prompt: prompts.license, tasks, concurrency: 1, sandbox })).result();

  model.play(prompts.version);
  await client.start({
    id: 'version',
    prompt: prompts.version,
    workspace: await project('version'),
    approval: 'always',
    sandbox,
  });
}

export async function demoConsole(sandbox?: SandboxMode): Promise<number> {
  const stop = once(stopSignal(), 'abort');
  const log = createLog(secrets, process.stderr, 'silent');
  installTemporalRuntime(log);
  const model = new DemoModel();
  const providers = { scripted: { prices: { scripted: { input: 3, output: 15 } } } };
  const environment = await startTestEnvironment({
    script: model.answer,
    tools: [publish],
    config: { providers, worker: { max_sandbox: sandbox } },
  });
  const { env } = environment;
  try {
    warn('This demo uses a scripted model with made-up prices. The workflows, the sandbox and the tools are real.');
    warn('Running a few turns...');
    await Promise.race([stop, runExamples(environment, model, sandbox)]);
    if (stopSignal().aborted) return 130;
    const gateway = await openGateway(env, clusterAccess(env), secrets);
    const server = await startServer({ gateway, token: undefined, secrets, log, host: '127.0.0.1', port: 0 });
    warn(`\nConsole  ${server.url}\n\nStop with Ctrl-C. The demo keeps nothing.`);
    // Where no browser opens, the address above is enough.
    if (process.stderr.isTTY && (process.env.DISPLAY || process.env.WAYLAND_DISPLAY))
      execa('xdg-open', [server.url], { reject: false, stdio: 'ignore', detached: true }).unref();
    await stop;
    await server.close();
    await gateway.close();
    return 0;
  } finally {
    await environment.close();
  }
}
