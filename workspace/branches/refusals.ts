// What is never pushed. A refusal loses nothing: the change stays in the store and the workspace.

import picomatch from 'picomatch';
import { describeFiles, fileListOf } from '../../protocol/diffs.ts';
import { failure } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { changesBetween, readBlobs, type FileChange } from '../trees.ts';
import { displayName, type Staging } from './staging.ts';

const MOST_FILES = 10_000;

/** Whoever changes these decides what runs with the repository's secrets, or who has to review that. */
const CI_AND_OWNERS = [
  '.{github,gitea,forgejo}/{workflows,actions}/**',
  '**/*.gitlab-ci.{yml,yaml}',
  '.gitlab/ci/**',
  '**/CODEOWNERS',
];

export interface Rules {
  protectedPaths?: string[];
  secrets: Secrets;
}

function refuse(files: string[], sentence: (names: string) => string): void {
  const list = fileListOf(files);
  if (list) throw failure('DeliveryRefused', sentence(describeFiles(list)));
}

/** `changes` are the thread's own: what a merge of the base brings is not among them. */
export function refusePaths(changes: FileChange[], omitted: string[], { protectedPaths = CI_AND_OWNERS }: Rules): void {
  if (changes.length > MOST_FILES) {
    const message = `The change has ${changes.length} files, and a delivery takes up to ${MOST_FILES}. If they are generated, resume the turn to have them ignored.`;
    throw failure('DeliveryRefused', message);
  }
  const names = changes.map(({ file }) => displayName(file));
  // A folder's name protects what is in it.
  const patterns = protectedPaths.map((each) => each.replace(/^\/|\/$/g, '')).flatMap((each) => [each, `${each}/**`]);
  const isProtected = picomatch(patterns, { dot: true, nocase: true });
  refuse(
    // A glob's stars stop at a line break.
    names.filter((name) => isProtected(name.replace(/[\n\r\u2028\u2029]/g, ' '))),
    (files) =>
      `The change touches protected paths: ${files}. Resume the turn to have that undone, or apply it yourself with pawl diff.`,
  );
  refuse(
    names.filter((name) => omitted.includes(name)),
    (files) => `These files are too large for the thread's diff, so the commit would drop them: ${files}.`,
  );
}

const MARKER = /^(<{7}|>{7})(?: |\r?$)/gm;

/** Only what no parent has counts, so a file that always had such a line can be changed. */
export async function refuseContent(
  staging: Staging,
  parents: string[],
  tree: string,
  { secrets }: Rules,
): Promise<void> {
  const byParent = await Promise.all(parents.map((parent) => changesBetween(staging, parent, tree)));
  const before = byParent.map((changes) => new Map(changes.map(({ file, from }) => [file, from.id])));
  const written = (byParent[0] ?? []).filter(({ file, to }) => isBlob(to.id) && before.every((ids) => ids.has(file)));

  async function gaining(count: (text: string) => number): Promise<string[]> {
    const countIn = (blobs: Awaited<ReturnType<typeof readBlobs>>, id = '') =>
      count((staging.lfsObjects.get(id) ?? blobs.get(id))?.bytes.toString() ?? '');
    const suspects = written.filter(({ to }) => countIn(now, to.id) > 0);
    const oldIdsOf = ({ file }: FileChange) => before.map((ids) => ids.get(file) ?? '').filter(isBlob);
    const old = await readBlobs(staging, suspects.flatMap(oldIdsOf));
    return suspects
      .filter((change) => oldIdsOf(change).every((id) => countIn(old, id) < countIn(now, change.to.id)))
      .map(({ file }) => displayName(file));
  }

  const now = await readBlobs(
    staging,
    written.map(({ to }) => to.id),
  );
  refuse(
    await gaining((text) => secrets.values.reduce((sum, key) => sum + text.split(key).length - 1, 0)),
    (files) =>
      `The change holds a key that the worker knows, in ${files}. Resume the turn to have it removed, and replace the key.`,
  );
  refuse(
    await gaining((text) => text.match(MARKER)?.length ?? 0),
    (files) => `Conflict markers are left in ${files}. Resume the turn to have them resolved.`,
  );
}

const isBlob = (id: string) => /[^0]/.test(id);
