import { z } from 'zod';
import type { Api } from './api.ts';
import { ignoring } from './errors.ts';
import type { CheckResult, Comment, ForgeRepository, NewPullRequest, PullRequest, Review } from './forge.ts';
import type { Location } from './location.ts';
import {
  commentsSchema,
  isFromFork,
  latestOfEach,
  login,
  newestFirst,
  once,
  pullOf,
  pullSchema,
  sinceApproval,
  text,
} from './shapes.ts';

const checkRunSchema = z.object({
  id: z.number(),
  name: z.string(),
  status: z.string(),
  conclusion: text,
  html_url: text,
  output: z.object({ title: text, summary: text }),
  app: z.object({ slug: text }).nullish(),
  check_suite: z.object({ id: z.number() }).nullish(),
});
const checkRunsSchema = z.object({ check_runs: z.array(checkRunSchema) }).transform((page) => page.check_runs);

const workflowRunsSchema = z
  .object({
    workflow_runs: z.array(
      z.object({ workflow_id: z.number(), event: z.string(), check_suite_id: z.number().optional() }),
    ),
  })
  .transform((page) => page.workflow_runs);

const statusesSchema = z
  .object({
    statuses: z.array(z.object({ context: z.string(), state: z.string(), description: text, target_url: text })),
  })
  .transform((page) => page.statuses);

const reviewsSchema = z.array(
  z.object({
    id: z.number(),
    user: z.object({ login: z.string(), type: z.string() }).nullable(),
    state: z.string(),
    body: text,
  }),
);

const reviewCommentsSchema = z.array(
  z.object({
    id: z.number(),
    pull_request_review_id: z.number().nullable(),
    in_reply_to_id: z.number().nullish(),
    path: z.string(),
    line: z.number().nullish(),
    original_line: z.number().nullish(),
    body: text,
  }),
);

const THREADS_QUERY = `query ($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
  } } }
}`;

const threadsSchema = z.object({
  pageInfo: z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() }),
  nodes: z.array(
    z.object({
      isResolved: z.boolean(),
      comments: z.object({ nodes: z.array(z.object({ fullDatabaseId: z.coerce.number() })) }),
    }),
  ),
});
const threadsAnswerSchema = z.object({
  data: z
    .object({ repository: z.object({ pullRequest: z.object({ reviewThreads: threadsSchema }).nullable() }).nullable() })
    .nullish(),
});

type CheckRun = z.infer<typeof checkRunSchema>;

const isJob = ({ app }: CheckRun) => app?.slug === 'github-actions';

function resultOf(run: CheckRun): CheckResult {
  const { id, name, status, conclusion, html_url, output } = run;
  // `action_required` waits for a person, and no change of the code would help.
  const isPending = status !== 'completed' || conclusion === 'action_required';
  return {
    name,
    state: isPending
      ? 'pending'
      : ['failure', 'timed_out', 'startup_failure'].includes(conclusion)
        ? 'failed'
        : 'passed',
    summary: [output.title, output.summary].filter(Boolean).join('\n') || conclusion,
    url: html_url || undefined,
    jobId: isJob(run) ? String(id) : undefined,
  };
}

/** github.com, and GitHub Enterprise. */
export class GitHubRepository implements ForgeRepository {
  readonly #api: Api;
  readonly #route: string;
  readonly #owner: string;
  readonly #name: string;

  constructor(api: Api, { path }: Location) {
    const [owner = '', name = ''] = path.split('/');
    this.#api = api;
    this.#route = `/repos/${path}`;
    this.#owner = owner;
    this.#name = name;
  }

  async pullsFrom(branch: string): Promise<PullRequest[]> {
    const query = { state: 'all', head: `${this.#owner}:${branch}` };
    const pulls = await this.#api.list(`${this.#route}/pulls`, z.array(pullSchema), query);
    return pulls
      .filter((pull) => pull.head.ref === branch && !isFromFork(pull))
      .map(pullOf)
      .sort(newestFirst);
  }

  async pull(number: number): Promise<PullRequest> {
    return pullOf(await this.#api.get(`${this.#route}/pulls/${number}`, pullSchema));
  }

  async openPull({ branch, base, title, body, draft }: NewPullRequest): Promise<PullRequest> {
    return pullOf(await this.#api.post(`${this.#route}/pulls`, { head: branch, base, title, body, draft }, pullSchema));
  }

  async checksOf(commit: string): Promise<CheckResult[]> {
    const route = `${this.#route}/commits/${encodeURIComponent(commit)}`;
    const runs = await this.#api.list(`${route}/check-runs`, checkRunsSchema, { filter: 'latest' });
    const statuses = await this.#api.list(`${route}/status`, statusesSchema);
    return [
      ...(await this.#withoutReplaced(runs, commit)).map(resultOf),
      ...statuses.map(({ context, state, description, target_url }): CheckResult => ({
        name: context,
        state: state === 'pending' ? 'pending' : state === 'success' ? 'passed' : 'failed',
        summary: description,
        url: target_url || undefined,
      })),
    ];
  }

  async logOf({ jobId }: CheckResult): Promise<string | undefined> {
    return jobId && this.#api.tail(`${this.#route}/actions/jobs/${encodeURIComponent(jobId)}/logs`);
  }

  async reviewsOf(number: number): Promise<Review[]> {
    const all = await this.#api.list(`${this.#route}/pulls/${number}/reviews`, reviewsSchema);
    const mayWrite = once((author: string) => this.#mayWrite(author));
    const commentsOn = once((pull: number) => this.#unresolvedComments(pull));

    const reviews: Review[] = [];
    for (const { id, user, state, body } of sinceApproval(all, (review) => review.user?.login ?? '')) {
      if (!['CHANGES_REQUESTED', 'COMMENTED'].includes(state)) continue;
      if (!user || user.type === 'Bot' || !(await mayWrite(user.login))) continue;
      const comments = (await commentsOn(number))
        .filter((each) => each.pull_request_review_id === id)
        .map((each) => ({ path: each.path, line: each.line ?? each.original_line ?? undefined, body: each.body }));
      if (body.trim() || comments.length) reviews.push({ id: String(id), author: user.login, body, comments });
    }
    return reviews;
  }

  account(): Promise<string | undefined> {
    return this.#api.get('/user', login).catch(ignoring(403, 404));
  }

  commentsOn(number: number): Promise<Comment[]> {
    return this.#api.list(`${this.#route}/issues/${number}/comments`, commentsSchema);
  }

  async comment(number: number, body: string): Promise<void> {
    await this.#api.post(`${this.#route}/issues/${number}/comments`, { body }, z.object({ id: z.number() }));
  }

  /** Two jobs of one name are either of two workflows, and both count, or of two runs of one, and the later counts. */
  async #withoutReplaced(runs: CheckRun[], commit: string): Promise<CheckRun[]> {
    const jobs = runs.filter(isJob);
    const hasTwins = new Set(jobs.map(({ name }) => name)).size < jobs.length;
    const workflows = hasTwins
      ? await this.#api
          .list(`${this.#route}/actions/runs`, workflowRunsSchema, { head_sha: commit })
          .catch(ignoring(403, 404))
      : [];
    return latestOfEach(runs, ({ name, check_suite }) => {
      const workflow = workflows?.find(({ check_suite_id }) => check_suite_id === check_suite?.id);
      return JSON.stringify([name, workflow ? [workflow.workflow_id, workflow.event] : check_suite?.id]);
    });
  }

  async #mayWrite(author: string): Promise<boolean> {
    const route = `${this.#route}/collaborators/${encodeURIComponent(author)}/permission`;
    const answer = await this.#api.get(route, z.object({ permission: z.string() })).catch(ignoring(404));
    return answer?.permission === 'write' || answer?.permission === 'admin';
  }

  async #unresolvedComments(number: number) {
    const comments = await this.#api.list(`${this.#route}/pulls/${number}/comments`, reviewCommentsSchema);
    const resolved = comments.length ? await this.#resolvedThreads(number) : [];
    return comments.filter(({ id, in_reply_to_id }) => !resolved.includes(in_reply_to_id ?? id));
  }

  /** The first comment of each. Only GraphQL knows them, and where it will not say, none counts as resolved. */
  async #resolvedThreads(number: number, after: string | null = null): Promise<number[]> {
    const variables = { owner: this.#owner, name: this.#name, number, after };
    // This is /graphql on api.github.com, and /api/graphql beside an Enterprise Server's /api/v3.
    const answer = await this.#api
      .post('/../graphql', { query: THREADS_QUERY, variables }, threadsAnswerSchema)
      .catch(ignoring(403, 404));
    const threads = answer?.data?.repository?.pullRequest?.reviewThreads;
    if (!threads) return [];
    const ids = threads.nodes.flatMap(({ isResolved, comments }) =>
      isResolved ? comments.nodes.map((each) => each.fullDatabaseId) : [],
    );
    const { hasNextPage, endCursor } = threads.pageInfo;
    return hasNextPage && endCursor !== after ? [...ids, ...(await this.#resolvedThreads(number, endCursor))] : ids;
  }
}
