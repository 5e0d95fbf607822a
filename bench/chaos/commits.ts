import { execFileSync } from 'node:child_process';
import type { Commit } from './checker/evidence.ts';

/** What is on the threads' branches, as git itself reads it. */
export function readCommits(repository: string): Commit[] {
  const lines = (...args: string[]) =>
    execFileSync('git', args, { cwd: repository, encoding: 'utf8' }).split('\n').filter(Boolean);
  return lines('for-each-ref', '--format=%(refname:short)', 'refs/heads/pawl').flatMap((branch) =>
    lines('log', '--format=%H %(trailers:key=Pawl-Turn,valueonly)', `HEAD..${branch}`).map((line) => {
      const [id = '', turnId = ''] = line.split(' ');
      return { id, branch, turnId, notes: lines('show', `${id}:notes`) };
    }),
  );
}
