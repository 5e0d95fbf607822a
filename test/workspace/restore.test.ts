import { GitError } from '../../workspace/git.ts';
import { restore } from '../../workspace/restore.ts';

const checkpoint = { turnId: 'job', revision: 3, tree: 'work', earlier: Buffer.from('a'), own: Buffer.from('b') };

function restoreWhenGitSays(message, exitCode) {
  const apply = () => Promise.reject(new GitError(`git apply failed: ${message}`, { exitCode, timedOut: false }));
  const target = { turnId: 'job', baseTree: 'base', snapshots: () => ({ apply }), startOver() {}, onMisfit() {} };
  return restore(target, checkpoint);
}

test.each([
  ["error: failed to write to 'notes': No space left on device", 128],
  ["fatal: sha1 file 'index.lock' write error. Out of diskspace", 128],
  ["error: unable to write file 'notes' mode 100644: Disk quota exceeded", 128],
  ['it was killed by SIGKILL', undefined],
])('the checkpoint is kept for the next attempt after: %s', async (message, exitCode) => {
  await expect(restoreWhenGitSays(message, exitCode)).rejects.toThrow(message);
});

test('a checkpoint that does not fit is given up', async () => {
  const restored = await restoreWhenGitSays('error: No space left on device: patch does not apply', 1);
  expect(restored).toEqual({ startTree: 'base', restored: 0 });
});
