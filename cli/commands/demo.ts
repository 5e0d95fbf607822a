import { mkdtempSync, rmSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { execa } from 'execa';
import { stringify } from 'smol-toml';
import { isolatedEnv } from '../../testing/environment.ts';
import { exec, fault, partial, patch, reply, say, ScriptedModel, think, type Script } from '../../testing/index.ts';
import { withPace } from '../../testing/replies.ts';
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

/** A small project with one bug. */
export const demoFiles = {
  'package.json': `${JSON.stringify({ name: 'stats', private: true, type: 'module', scripts: { test: 'node median.test.js' } }, null, 2)}\n`,
  'median.js': `export function median(numbers) {
  const sorted = [...numbers].sort();
  const middle = sorted.length >> 1;
  return sorted.length % 2 ? sorted[middle] : (sorted[middle - 1] + sorted[middle]) / 2;
}
`,
  'median.test.js': `import { median } from './median.js';

for (const [numbers, expected] of [[[3, 1, 2], 2], [[9, 10, 200], 10]]) {
  const ok = median(numbers) === expected;
  console.log(\`\${ok ? 'ok  ' : 'FAIL'} median(\${numbers}) is \${median(numbers)}, expected \${expected}\`);
  if (!ok) process.exitCode = 1;
}
`,
};

export const demoPrompt = 'Fix the failing test.';

const paced = (...parts: Parameters<typeof reply>) => withPace(reply(...parts), 12);

/** What a model would do about that bug, over a stream that breaks once. */
export const demoScript: Script = [
  paced(say('I will run the test first.'), exec('call_test', 'node median.test.js')),
  paced(think('Only the case with two-digit numbers fails.'), exec('call_read', 'cat median.js')),
  withPace(fault.cut(partial(say('sort() compares its elements as'))), 12),
  paced(
    say('sort() compares its elements as strings, so 200 comes before 9. It needs a numeric comparison.'),
    patch(
      'call_fix',
      '*** Update File: median.js',
      '@@',
      '-  const sorted = [...numbers].sort();',
      '+  const sorted = [...numbers].sort((a, b) => a - b);',
    ),
  ),
  paced(exec('call_retest', 'node median.test.js')),
  (request) =>
    paced(
      say(
        request.outputOf('call_retest')?.includes('exited with code 0')
          ? 'Fixed median.js: it sorted numbers as strings. Both cases of the test now pass.'
          : 'I tried to fix median.js, but the test still fails.',
      ),
    ),
];
