// What the forges' answers have in common.
import { z } from 'zod';
import type { Comment, PullRequest } from './forge.ts';

/** The forges say "nothing" with null, with an empty string, or by leaving the field out. */
export const text = z
  .string()
  .nullish()
  .transform((value) => value ?? '');

/** A deleted account is null. */
export const login = z
  .object({ login: z.string() })
  .nullish()
  .transform((user) => user?.login ?? 'ghost');

const side = z.object({ ref: z.string(), label: text, sha: text, repo: z.object({ id: z.number() }).nullish() });

/** As GitHub has it, and Gitea after it. */
export const pullSchema = z.object({
  number: z.number(),
  html_url: z.string(),
  state: z.string(),
  merged_at: text,
  user: login,
  body: text,
  head: side,
  base: side,
});

type Pull = z.infer<typeof pullSchema>;

export const isFromFork = ({ head, base }: Pull): boolean => head.repo?.id !== base.repo?.id;

export const pullOf = (pull: Pull): PullRequest => ({
  number: pull.number,
  url: pull.html_url,
  state: pull.merged_at ? 'merged' : pull.state === 'open' ? 'open' : 'closed',
  author: pull.user,
  body: pull.body,
  head: pull.head.sha,
  base: pull.base.ref,
});

export const commentsSchema: z.ZodType<Comment[]> = z.array(
  z.object({ user: login, body: text }).transform(({ user, body }) => ({ author: user, body })),
);

export const newestFirst = (a: PullRequest, b: PullRequest): number => b.number - a.number;

/** Of those with the same key, the one with the highest id. */
export function latestOfEach<T extends { id: number }>(items: T[], keyOf: (item: T) => string): T[] {
  return [...new Map(items.toSorted((a, b) => a.id - b.id).map((item) => [keyOf(item), item])).values()];
}

/** Asks once for each key. */
export function once<K, V>(ask: (key: K) => Promise<V>): (key: K) => Promise<V> {
  const answers = new Map<K, Promise<V>>();
  return (key) => {
    const answer = answers.get(key) ?? ask(key);
    answers.set(key, answer);
    return answer;
  };
}

/** Leaves out what its author has taken back by approving later. */
export function sinceApproval<T extends { state: string }>(reviews: T[], authorOf: (review: T) => string): T[] {
  const approves = (later: T, review: T) => later.state === 'APPROVED' && authorOf(later) === authorOf(review);
  return reviews.filter((review, index) => !reviews.slice(index).some((later) => approves(later, review)));
}
