import { mkdir, realpath, rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { execa } from 'execa';
import { LRUCache } from 'lru-cache';
import type { Config } from '../../protocol/config.ts';
import { describeError, errorCodeOf, failure } from '../../protocol/errors.ts';
import type { Place, Turn } from '../../store/turn.ts';
import type { Host } from '../runtime.ts';
import type { SandboxPolicy } from '../sandbox/policy.ts';
import { Snapshots } from './snapshots.ts';

/** The real path of a working folder. */
export async function resolveFolder(folder: string): Promise<string> {
  try {
    const real = await realpath(folder);
    if (!(await stat(real)).isDirectory()) throw new Error('it is not a folder');
    return real;
  } catch (error) {
    const cause = errorCodeOf(error) === 'ENOENT' ? 'there is no such folder' : describeError(error);
    throw failure('WorkspaceInvalid', `Cannot work in ${folder}: ${cause}. Check the path.`);
  }
}

/** Commands leave read-only folders behind, as Go's module cache does. */
export async function removeTree(folder: string): Promise<void> {
  const remove = () => rm(folder, { recursive: true, force: true });
  await remove().catch(() => execa('chmod', ['-R', 'u+rwX', '--', folder], { reject: false }).then(remove));
}

/** What this host keeps for each thread: a private HOME, a /tmp for each turn, and a git directory for snapshots. */
export class Workspaces {
  readonly #host: Host;
  readonly #config: Config;
  readonly #snapshots = new LRUCache<string, Snapshots>({ max: 2000 });

  constructor(host: Host, config: Config) {
    this.#host = host;
    this.#config = config;
  }

  /** Gets the turn's folders ready, and notes the state of its files. */
  async prepare(turn: Turn): Promise<Place> {
    const folder = await resolveFolder(turn.workspace.path);
    const { home, tmp } = this.#foldersOf(turn);
    await Promise.all([home, tmp].map((own) => mkdir(own, { recursive: true, mode: 0o700 })));
    const snapshots = this.snapshotsOf(turn, folder);
    const [startTree, baseCommit] = await Promise.all([snapshots.take(), snapshots.baseCommit()]);
    return { hostName: this.#host.name, path: folder, baseCommit, startTree };
  }

  policyOf(turn: Turn): SandboxPolicy {
    if (!turn.place || !turn.settings) throw new Error(`Turn ${turn.id} has no workspace yet.`);
    const { home, tmp } = this.#foldersOf(turn);
    const { pass_env: passEnv } = this.#config.sandbox;
    return {
      mode: turn.settings.sandbox,
      workspace: turn.place.path,
      home,
      tmp,
      hiddenPaths: this.#host.privatePaths,
      passEnv,
    };
  }

  snapshotsOf(turn: Turn, workspace: string): Snapshots {
    const key = `${turn.threadUid} ${workspace}`;
    const known = this.#snapshots.get(key);
    if (known) return known;
    const snapshots = new Snapshots({ gitDir: this.#foldersOf(turn).git, workspace, exclude: this.#host.privatePaths });
    this.#snapshots.set(key, snapshots);
    return snapshots;
  }

  /** Removes what lasts only as long as the turn. */
  release(turn: Turn): Promise<void> {
    return removeTree(this.#foldersOf(turn).tmp);
  }

  #foldersOf({ threadUid, ordinal }: Turn) {
    const inThread = (name: string) => path.join(this.#host.home, 'threads', threadUid, name);
    return { home: inThread('home'), tmp: inThread(`tmp-${ordinal}`), git: inThread('snapshots.git') };
  }
}
