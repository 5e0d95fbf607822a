import { errorCodeOf } from '../protocol/errors.ts';
import { execFile } from '../sandbox/index.ts';
import { absoluteFolders } from './git-environment.ts';

export interface GitOptions {
  /** Always named, so that git never discovers a repository, nor minds who owns it. */
  gitDir: string;
  workTree?: string;
  indexFile?: string;
  /** Default: the work tree, else the git directory. */
  cwd?: string;
  input?: Buffer;
  timeoutMs?: number;
}

/** Git waits for ever on a FIFO in the place of a file that it reads, such as `.gitignore`. */
const DEFAULT_TIMEOUT_MS = 5 * 60_000;

export class GitError extends Error {
  override name = 'GitError';
  /** Undefined if git did not start, or was killed. */
  readonly exitCode: number | undefined;
  readonly timedOut: boolean;

  constructor(message: string, { exitCode, timedOut }: { exitCode?: number; timedOut: boolean }) {
    super(message);
    this.exitCode = exitCode;
    this.timedOut = timedOut;
  }
}

/** Git has no exit code for these, so only its words tell. It runs in the C locale. */
const FAILING_DISK = /(No space left on device|Out of diskspace|quota exceeded|Input\/output error)$/im;

export const isFailingDisk = (error: unknown): boolean =>
  error instanceof GitError ? FAILING_DISK.test(error.message) : /^E(NOSPC|DQUOT|IO)$/.test(errorCodeOf(error) ?? '');

/** Runs git with no variable of the worker but PATH, and without system or global settings. Stops it at `maxBytes`. */
export async function git(args: string[], options: GitOptions, maxBytes = Infinity): Promise<Buffer> {
  const { stdout, failure } = await execFile({
    file: 'git',
    args,
    cwd: options.cwd ?? options.workTree ?? options.gitDir,
    env: {
      PATH: absoluteFolders(process.env.PATH),
      LC_ALL: 'C',
      GIT_DIR: options.gitDir,
      GIT_WORK_TREE: options.workTree,
      GIT_INDEX_FILE: options.indexFile,
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_CONFIG_GLOBAL: '/dev/null',
      GIT_ATTR_NOSYSTEM: '1',
      GIT_ALLOW_PROTOCOL: 'none',
      GIT_OPTIONAL_LOCKS: '0',
    },
    input: options.input,
    timeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    maxBytes,
  });
  if (failure) throw new GitError(`git ${args[0]} failed: ${failure.message}`, failure);
  return stdout;
}

/** A path with one character per byte, since a file's name need not be UTF-8. */
export type BytePath = string;

export const toBytePath = (text: string): BytePath => Buffer.from(text).toString('latin1');

export const bytesOf = (file: BytePath): Buffer => Buffer.from(file, 'latin1');

/** For git's `-z` input. */
export const joinPaths = (files: BytePath[]): Buffer => bytesOf(files.map((file) => `${file}\0`).join(''));

/** Runs a command that prints paths with `-z`. */
export async function gitPaths(args: string[], options: GitOptions): Promise<BytePath[]> {
  return (await git(args, options)).toString('latin1').split('\0').slice(0, -1);
}
