import type { SandboxPolicy } from '../sandbox/policy.ts';
import { writableRootsOf } from '../sandbox/write-access.ts';
import type { AgentsFile } from './agents-files.ts';

function fileRules(policy: SandboxPolicy): string {
  const own = `${process.platform === 'darwin' ? '$TMPDIR' : '/tmp'} and $HOME, which are private`;
  if (policy.mode === 'read-only') {
    return `Commands can read files, but can write only to ${own}. The workspace cannot be changed.`;
  }
  const places = ['the workspace', ...writableRootsOf(policy).map((root) => JSON.stringify(root))].join(', to ');
  const git = policy.gitWrite
    ? "You can stage and commit, but git's configuration and hooks are read-only."
    : '.git is read-only, so you can inspect history but not stage or commit.';
  return `Commands and patches can write only to ${places} and to ${own}. ${git}`;
}

function networkRules({ allowHosts = [] }: SandboxPolicy): string {
  if (process.platform === 'darwin') return 'There is no network, not even localhost, and there are no Unix sockets.';
  const ownServer = 'a server that a command starts on localhost is reachable by that same command';
  if (allowHosts.length === 0) return `There is no network and there are no Unix sockets, but ${ownServer}.`;
  return [
    `The network is reachable only through the HTTP proxy in $HTTP_PROXY and $HTTPS_PROXY, and only these hosts: ${allowHosts.join(', ')}.`,
    'Any other gets a 403. DNS, ssh and programs that ignore the proxy do not work.',
    `There are no Unix sockets, but ${ownServer}, under the names in $NO_PROXY or with the proxy turned off.`,
  ].join(' ');
}

const rulesOf = (policy: SandboxPolicy) =>
  policy.mode === 'danger-full-access'
    ? 'There is no sandbox. Commands can reach every file and the network, so take care.'
    : `${fileRules(policy)} ${networkRules(policy)}`;

/** What the model is told of its surroundings. A later turn says it again only if it has changed. */
export function describeEnvironment(policy: SandboxPolicy, agentsFiles: AgentsFile[]): string {
  const { mode, workspace } = policy;
  const environment = [
    '<environment>',
    `Working folder: ${workspace}`,
    `System: ${process.platform} on ${process.arch}; commands run in bash, and their background processes end with them.`,
    `Date: ${new Date().toISOString().slice(0, 10)}`,
    `Sandbox: ${mode}. ${rulesOf(policy)}`,
    '</environment>',
  ].join('\n');
  const projectRules = agentsFiles.map(
    ({ file, text }) => `<agents_md path=${JSON.stringify(file)}>\n${text}\n</agents_md>`,
  );
  return [environment, ...projectRules].join('\n\n');
}
