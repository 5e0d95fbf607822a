import fs from 'node:fs';
import path from 'node:path';
import { builtFile } from '../sandbox/paths.ts';

// Users depend on these names. Removing or renaming one breaks them, and adding one is a promise to keep it.
const entries = {
  'index.d.ts': {
    load: () => import('../index.ts'),
    values: 'RespondToModel UsageError connect createWorker defineTool',
    types: `BatchEvent BatchHandle BatchOptions BatchReport ClientOptions ConfigInput CustomToolContext CustomTool Envelope ErrorCode EventOf
      FollowOptions HookAnswer HookFunctions HookInputs Log Patch PawlClient PawlWorker ResumeOptions
      StartOptions TurnError TurnEvent TurnFilter TurnHandle TurnRecord TurnRequest TurnResult TurnStatus TurnSummary
      TurnWorkflow Usage WorkerOptions Workspace`,
  },
  'testing/index.d.ts': {
    load: () => import('../testing/index.ts'),
    values: `ScriptedModel callTool exec fault partial patch pause reply say startTestEnvironment think withUsage`,
    types: 'Item ModelRequest Part ProviderError Reply Script Step TestEnvironment TestOptions',
  },
};

const words = (text) => text.match(/\w+/g).sort();

/** The packages that a declaration file imports, itself or through others. */
function packagesOf(file, seen = new Set()) {
  if (seen.has(file)) return [];
  seen.add(file);
  return [...fs.readFileSync(file, 'utf8').matchAll(/(?:from |import\()['"]([^'"]+)['"]/g)].flatMap(([, name]) =>
    name.startsWith('.') ? packagesOf(path.resolve(file, '..', name.replace(/\.[jt]s$/, '.d.ts')), seen) : [name],
  );
}

describe.each(Object.entries(entries))('%s', (file, { load, values, types }) => {
  test('exports these names and no others', async () => {
    const declared = [...fs.readFileSync(builtFile(file), 'utf8').matchAll(/^export type (\{[^}]*\}|\w+)/gm)];
    expect(Object.keys(await load()).sort()).toEqual(words(values));
    expect(words(declared.map(([, names]) => names).join())).toEqual(words(types));
  });

  test("needs no package's types but those of zod and Node", () => {
    const packages = packagesOf(builtFile(file)).filter((name) => !name.startsWith('node:'));
    expect([...new Set(packages)]).toEqual(['zod']);
  });
});
