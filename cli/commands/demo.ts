import { mkdtempSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { stringify } from 'smol-toml';
import { isolatedEnv } from '../../testing/environment.ts';
import { ScriptedModel } from '../../testing/index.ts';
import type { TurnFlags } from '../request.ts';
import { setUpUnlessStopped, stopSignal, warn } from '../terminal.ts';
import { createRepository, demoPrompt, demoScript } from './demo-project.ts';
import { run } from './run.ts';

/** A real turn, in a scratch repository with a scratch PAWL_HOME. Only the model is scripted. */
export async function demo({ json, sandbox, ...flags }: TurnFlags & { console?: boolean }): Promise<number> {
  if (flags.console) return (await import('./demo-console.ts')).demoConsole(sandbox);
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
