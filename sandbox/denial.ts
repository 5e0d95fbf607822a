// Whether the sandbox made a command fail, what it denied, and which setting would allow it. The kernel tells nobody
// but the command, so this reads what the command printed.
import { constants } from 'node:os';
import { resolve } from 'node:path';
import { isLoopbackAddress, parseHostPattern } from '../protocol/network.ts';
import { oneLine } from '../protocol/text.ts';
import { NO_NETWORK, plain } from './clues.ts';
import { isWithin, realPaths } from './paths.ts';
import { hiddenPathsOf, writeAccessOf, type SandboxPolicy } from './policy.ts';
import type { Block } from './proxy.ts';

/** A sandboxed command that has exited. */
export interface Attempt {
  cmd: string;
  cwd: string;
  exitCode: number;
  output: string;
  /** The lines that `isClue` picked from all of the output. */
  clues: string[];
  /** What the proxy refused to this command's own processes. */
  blocks: Block[];
}

interface Denial {
  /** Each names a thing that was denied, and what would allow it. */
  notes: string[];
  /** Entries of `allow_hosts` with which a second attempt could succeed. */
  hosts: string[];
}

const KILLED_BY_SECCOMP = 128 + constants.signals.SIGSYS;
const MOST_NOTES = 5;
const unexplained = (clue = '') =>
  `This may be a denial: "${oneLine(clue, 200)}". It matches no rule of the sandbox, so look at the file's mode and owner first. Commands have no privileges there.`;

export function denialOf(attempt: Attempt, policy: SandboxPolicy): Denial | undefined {
  if (attempt.exitCode === 0 || policy.mode === 'danger-full-access') return undefined;
  const isOffline = (line: string) => NO_NETWORK.test(line);
  const network = blockedRequests(attempt) ?? missingNetwork(attempt, policy);
  const clues = attempt.clues.filter((line) => !isOffline(line));
  const notes = clues.flatMap((line) => explain(line, attempt, policy) ?? []);
  if (attempt.exitCode === KILLED_BY_SECCOMP) {
    notes.push('The sandbox killed it for a system call that no setting allows, as it does with 32-bit programs.');
  }
  if (!network && notes.length + clues.length === 0) return undefined;
  const all = [...new Set([...(network?.notes ?? []), ...notes])].slice(0, MOST_NOTES);
  return { notes: all.length > 0 ? all : [unexplained(clues.at(-1))], hosts: network?.hosts ?? [] };
}

const REFUSED =
  /\bE?403\b|forbidden|network policy|proxy|tunnel|fetch failed|(could not|couldn't|failed to|unable to) (download|fetch|connect|transfer)|download failed/i;
const SHRUGGED_OFF = /\bwarn(ing)?\b|\bignor(ed|ing)\b|\bcontinuing\b|\bskipping\b|non-fatal/i;
const THROWN = /\w(Error|Exception)\b|^\s*Error:|_test\.go:\d|panicked/;
const OTHER_FAILURE =
  /\bassert|\bexpected\b|\btests? fail|\d+ fail(ed|ing)|^\s*(not ok|FAIL)\b|SyntaxError|error( TS|\[E)\d|:\d+: error/i;
/** What curl exits with after a 403, to a request and to CONNECT. With `-s` it says nothing else. */
const CURL_REFUSED = [22, 56];

function blockedRequests({ blocks, cmd, exitCode, output }: Attempt): Denial | undefined {
  if (blocks.length === 0) return undefined;
  const names = blocks.flatMap(({ missing }) => parseHostPattern(missing)?.host ?? []);
  const isNamed = (text: string) => names.some((name) => text.includes(name));
  const isRefusal = (line: string) => REFUSED.test(line) || (isNamed(line) && /err|fail|cannot|unable/i.test(line));
  // A failure that says nothing is put down to the block, unless the shell went on after the request.
  const statements = cmd.trim().split(/[;\n](?=.)/);
  const wentOn = isNamed(cmd) && !isNamed(statements.at(-1) ?? '') && !/\bset -\w*e|\|\| *exit/.test(cmd);
  const isCause = CURL_REFUSED.includes(exitCode) || (output.trim() ? endsIn(isRefusal, output) : !wentOn);
  if (!isCause) return undefined;
  const hosts = blocks.map(({ missing }) => missing);
  return {
    hosts,
    notes: [`The sandbox denied it the network. Adding ${hosts.join(', ')} to sandbox.allow_hosts would allow it.`],
  };
}

/** Whether such a line tells why the command failed, and is not an aside before a failure of another kind. */
function endsIn(isSign: (line: string) => boolean, output: string): boolean {
  const lines = plain(output).split('\n');
  const counts = (line: string) => isSign(line) && !/^\s*(PASS|ok|[✓✔√])\s/.test(line);
  const last = lines.findLastIndex(counts);
  if (last < 0) return false;
  if (lines.some((line) => counts(line) && THROWN.test(line) && !SHRUGGED_OFF.test(line))) return true;
  return !lines.slice(last + 1).some((line) => OTHER_FAILURE.test(line));
}

const HOST_IN_ERROR = [
  /(?:resolve host(?:name| address)?:?|EAI_AGAIN|ENOTFOUND|ENETUNREACH|UnknownHostException:|Unknown host|lookup|connect to|dial tcp) ['‘"]?([\w.:-]*\w)/i,
  /host='([\w.-]+)'/,
  /https?:\/\/([\w.:-]*\w)/,
];

/** A program that found no name server or no route: there is no proxy, or it did not use it. */
function missingNetwork({ clues, cmd, output }: Attempt, { allowHosts = [] }: SandboxPolicy): Denial | undefined {
  const hostIn = (line: string) => HOST_IN_ERROR.map((pattern) => pattern.exec(line)?.[1]).find(Boolean) ?? '';
  const isSign = (line: string) => NO_NETWORK.test(line) && !isLoopbackAddress(hostIn(line));
  const lines = clues.filter(isSign);
  if (lines.length === 0 || !endsIn(isSign, output)) return undefined;
  const isRemote = (host: string) => host.includes('.') && parseHostPattern(host) && !isLoopbackAddress(host);
  const inErrors = lines.map(hostIn).filter(isRemote);
  // Some errors name no host, and then the command may.
  const inCommand = Array.from(cmd.matchAll(/https?:\/\/([\w.:-]*\w)(?![\w.:-]*@)/g), ([, host = '']) => host).filter(
    isRemote,
  );
  const hosts = [...new Set(inErrors.length > 0 ? inErrors : inCommand)];
  const named = hosts.join(', ') || 'the host';
  if (allowHosts.length > 0) {
    const note = `It tried to reach ${named} directly. The sandbox's only way out is the proxy in $HTTPS_PROXY, to the hosts in sandbox.allow_hosts.`;
    return { hosts: [], notes: [note] };
  }
  const note = `The sandbox has no network. Adding ${named} to sandbox.allow_hosts would allow it.`;
  return { hosts: process.platform === 'linux' ? hosts : [], notes: [note] };
}

const SOCKET =
  /\bsocket\b|\.sock\b|\.s\.PGSQL|\b(listen|connect) E(PERM|ACCES)|\b(dial|listen) unix\b|AF_UNIX|\.pipe\b/i;

function explain(line: string, { cwd, output }: Attempt, policy: SandboxPolicy): string | undefined {
  const paths = pathsIn(line).map((path) => resolve(cwd, path));
  // git replaces its configuration by renaming, which a mount refuses in other words.
  if (/read-only file system|resource busy/i.test(line)) return explainWrite(paths, policy);
  // Python names the call in the traceback above, and not in the error.
  const isTraced = /\[Errno 1\]/.test(line) && /socket.*\n(.*\n)?PermissionError: \[Errno 1\]/.test(output);
  if (isTraced || (SOCKET.test(line) && /not permitted|permission denied/i.test(line))) {
    return "The sandbox denied a socket. sandbox.unix_sockets = true allows the turn's own Unix sockets; the host's stay out of reach.";
  }
  const hidden = realPaths(hiddenPathsOf(policy));
  const own = [policy.workspace, policy.home, '/tmp'];
  const hides = (cover: string, path: string) =>
    isWithin(cover, path) && !own.some((folder) => isWithin(cover, folder) && isWithin(folder, path));
  const path = paths.find((candidate) => hidden.some((cover) => hides(cover, candidate)));
  if (path) {
    return `The sandbox hides ${path}: it is in sandbox.hidden_paths, or is a credential or one of pawl's own files. Only an entry of hidden_paths can be taken out.`;
  }
  // Seatbelt refuses a write with EPERM.
  return process.platform === 'darwin' && paths.length > 0 ? explainWrite(paths, policy) : undefined;
}

function explainWrite(paths: string[], policy: SandboxPolicy): string {
  const { roots, frozen } = writeAccessOf(policy);
  const isGit = (path: string) => frozen.some((folder) => isWithin(folder, path)) || /\/\.git(\/|$)/.test(path);
  const writable = [policy.workspace, policy.home, '/tmp', ...roots];
  const outside = paths.findLast((path) => !writable.some((folder) => isWithin(folder, path)));
  const path = paths.find(isGit) ?? outside ?? paths.at(-1);
  const denied = `The sandbox denied a write${path ? ` to ${path}` : ''}.`;
  if (policy.mode === 'read-only') {
    const also = path && isGit(path) ? ' with sandbox.git_write' : outside ? ' with sandbox.writable_roots' : '';
    return `${denied} This turn is read-only; --sandbox workspace-write${also} would allow it.`;
  }
  if (!path || !isGit(path)) return `${denied} Adding its folder to sandbox.writable_roots would allow it.`;
  return policy.gitWrite
    ? `${denied} Git's configuration, its hooks and other repositories stay read-only even with sandbox.git_write.`
    : `${denied} .git is read-only; sandbox.git_write = true would allow it, except for git's configuration and hooks.`;
}

/** What may be a path in an error: anything quoted, or else the word before the reason. */
function pathsIn(line: string): string[] {
  const quoted = [...line.matchAll(/(?<!\w)['"‘`]([^'"‘’`]+)['"’`]/g)];
  const bare = [
    ...line.matchAll(/([^\s:'"‘’]+)(?:: | \()(?:read-only file|permission denied|operation not|device or resource)/gi),
  ];
  return [...quoted, ...bare].flatMap(([, path = '']) => (/^E[A-Z]+$/.test(path) ? [] : path));
}
