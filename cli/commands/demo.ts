import { mkdtempSync, rmSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { execa } from 'execa';
import { stringify } from 'smol-toml';
import { demoFiles, demoPrompt, demoScript } from '../../testing/demo.ts';
import { isolatedEnv } from '../../testing/environment.ts';
import { ScriptedModel } from '../../testing/index.ts';
import type { TurnFlags } from '../request.ts';
import { setUpUnlessStopped, stopSignal, warn } from '../terminal.ts';
import { run } from './run.ts';

/** A real turn, in a scratch repository with a scratch PAWL_HOME. Only the model is scripted. */
export async function demo({ json, sandbox }: TurnFlags): Promise<number> {
  // Only a signal that is handled lets the exit hook run.
  stopSignal();
  const scratch = mkdtempSync(path.join(tmpdir(), 'pawl-demo-'));
  process.once('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));
  const model = await ScriptedModel.start(demoScript);
  try {
    const [cd, config] = [path.join(scratch, 'stats'), path.join(scratch, 'config.toml')];
    if (!(await setUpUnlessStopped(() => createRepository(cd)))) return 130;
    await writeFile(
      config,
      stringify({ provider: 'demo', model: 'scripted', providers: { demo: { base_url: model.url } } }),
    );
    const env = isolatedEnv(path.join(scratch, 'home'));

    warn('This demo uses a scripted model, whose stream breaks once on purpose.');
    warn(`The workflow, the sandbox and the tools are real. The task: "${demoPrompt}"\n`);
    const exitCode = await run(demoPrompt, { cd, config, json, sandbox, id: 'demo' }, env);
    if (exitCode === 0)
      warn('\nNow with a real model, in your own repository:\n  OPENAI_API_KEY=... pawl run "fix the failing test"');
    else warn('\nThe demo keeps nothing, so it cannot be resumed. To start over: pawl demo');
    return exitCode;
  } finally {
    await model.close();
  }
}

async function createRepository(folder: string): Promise<void> {
  await mkdir(folder);
  for (const [name, text] of Object.entries(demoFiles)) await writeFile(path.join(folder, name), text);
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const git = execa({ cwd: folder, env, extendEnv: false, stdin: 'ignore' });
  await git`git init --quiet`;
  await git`git add --all`;
  await git`git -c user.name=pawl -c user.email=demo@pawl.invalid commit --quiet --message ${'Add median'}`;
}
