// The project that the demos work on, and what the scripted model does in it.

import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { execa } from 'execa';
import { exec, fault, partial, patch, reply, say, think, type Step } from '../../testing/index.ts';
import { withPace } from '../../testing/replies.ts';

export async function createRepository(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  for (const [name, text] of Object.entries(demoFiles)) await writeFile(path.join(folder, name), text);
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const git = execa({ cwd: folder, env, extendEnv: false, stdin: 'ignore' });
  await git`git init --quiet`;
  await git`git add --all`;
  await git`git -c user.name=pawl -c user.email=demo@pawl.invalid commit --quiet --message ${'Add median'}`;
}

/** A small project with one bug. */
const demoFiles = {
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
export const demoScript: Step[] = [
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
