import { failure, TurnFailure } from '../../protocol/errors.ts';
import type { Clones, Fetched } from '../clones.ts';
import { isFile, listEntries, readBlobs } from '../trees.ts';
import { pushChange, type PushRequest } from './push.ts';
import { Staging } from './staging.ts';
import { mergeNewCommits, type UpdateRequest } from './update.ts';

export { defaultBranchOf, trailersOf } from './history.ts';
export type { Update } from './update.ts';

const TEMPLATE =
  /^((\.(github|gitea|forgejo)\/|docs\/)?pull_request_template|\.gitlab\/merge_request_templates\/default)\.md$/i;
const TEMPLATE_BYTES = 16 * 1024;

/** Threads' branches on their remotes. All of it works from a patch and a fetch, so on any host. */
export class Branches {
  readonly #clones: Clones;

  constructor(clones: Clones) {
    this.#clones = clones;
  }

  push(url: string, request: PushRequest, signal: AbortSignal) {
    return this.#staged(url, request.change.baseCommit, signal, (staging, fetched) =>
      pushChange(staging, fetched, request),
    );
  }

  update(url: string, request: UpdateRequest, signal: AbortSignal) {
    return this.#staged(url, request.change.baseCommit, signal, (staging, fetched) =>
      mergeNewCommits(staging, fetched, request),
    );
  }

  tipOf(url: string, branch: string, signal: AbortSignal): Promise<string | undefined> {
    return asForgeFailure(this.#clones.remoteOf(url, signal).then((remote) => remote.headOf(branch)));
  }

  /** The files in which two commits conflict. A forge's own word on that can be out of date. */
  conflictsOf(url: string, head: string, base: string, signal: AbortSignal): Promise<string[]> {
    return this.#staged(url, head, signal, async (staging) => (await staging.merge(head, base)).conflicts);
  }

  /** The template for pull requests, from the base and so not from the model. */
  templateOf(url: string, base: string, signal: AbortSignal): Promise<string | undefined> {
    return this.#staged(url, null, signal, async (staging) => {
      const tip = await staging.tipOf(base);
      const entries = tip ? await listEntries(['ls-tree', '-r', '-z', tip], staging) : [];
      const [, found] = [...entries].find(([file, entry]) => isFile(entry) && TEMPLATE.test(file)) ?? [];
      const blob = found && (await readBlobs(staging, [found.id], TEMPLATE_BYTES)).get(found.id);
      return blob && new TextDecoder().decode(blob.bytes);
    });
  }

  #staged<T>(
    url: string,
    commit: string | null,
    signal: AbortSignal,
    work: (staging: Staging, fetched: Fetched) => Promise<T>,
  ) {
    const inStaging = (fetched: Fetched) => Staging.use(fetched, (staging) => work(staging, fetched));
    return asForgeFailure(this.#clones.withFetched({ url, commit: commit ?? undefined }, signal, inStaging));
  }
}

/** What would stop a clone has another meaning here: the work is done, and only its delivery is not. */
function asForgeFailure<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    const kind = error instanceof TurnFailure ? error.error.kind : undefined;
    if (kind !== 'WorkspaceUnavailable' && kind !== 'WorkspaceInvalid') throw error;
    throw failure(kind === 'WorkspaceInvalid' ? 'DeliveryRefused' : 'ForgeUnavailable', (error as Error).message);
  });
}
