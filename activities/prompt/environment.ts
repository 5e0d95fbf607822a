import type { SandboxMode } from '../../protocol/sandbox.ts';
import type { SandboxPolicy } from '../sandbox/policy.ts';
import type { AgentsFile } from './agents-files.ts';

const SANDBOXED =
  'There is no network and there are no Unix sockets, but a server that a command starts on localhost is reachable by that same command.';

const rules: Record<SandboxMode, string> = {
  'read-only': `Commands can read files, but can write only to /tmp and $HOME, which are private. The workspace cannot be changed. ${SANDBOXED}`,
  'workspace-write': `Commands and patches can write only to the workspace and to /tmp and $HOME, which are private. .git is read-only, so you can inspect history but not stage or commit. ${SANDBOXED}`,
  'danger-full-access': 'There is no sandbox. Commands can reach every file and the network, so take care.',
};

/** What the model is told of its surroundings. A later turn says it again only if it has changed. */
export function describeEnvironment({ mode, workspace }: SandboxPolicy, agentsFiles: AgentsFile[]): string {
  const environment = [
    '<environment>',
    `Working folder: ${workspace}`,
    `System: ${process.platform} on ${process.arch}; commands run in bash, and their background processes end with them.`,
    `Date: ${new Date().toISOString().slice(0, 10)}`,
    `Sandbox: ${mode}. ${rules[mode]}`,
    '</environment>',
  ].join('\n');
  const projectRules = agentsFiles.map(
    ({ file, text }) => `<agents_md path=${JSON.stringify(file)}>\n${text}\n</agents_md>`,
  );
  return [environment, ...projectRules].join('\n\n');
}
