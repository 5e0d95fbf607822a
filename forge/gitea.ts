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

const statusesSchema = z.array(
  z.object({ id: z.number(), context: text, status: z.string(), description: text, target_url: text }),
);

const reviewsSchema = z.array(
  z.object({
    id: z.number(),
    user: login,
    state: z.string(),
    body: text,
    dismissed: z.boolean(),
    official: z.boolean(),
    comments_count: z.number(),
  }),
);

const reviewCommentsSchema = z.array(
  z.object({ path: text, position: z.number(), original_position: z.number(), body: text, resolver: z.unknown() }),
);

const teamsSchema = z.array(
  z.object({ id: z.number(), permission: text, units_map: z.record(z.string(), z.string()).nullish() }),
);

const pages = z.array(z.object({ id: z.number(), html_url: text })).nullish();
const runsSchema = z.object({ workflow_runs: pages }).transform((page) => page.workflow_runs ?? []);
const jobsSchema = z.object({ jobs: pages }).transform((page) => page.jobs ?? []);

const JOB_PAGE = /^\/\S+\/actions\/runs\/\d+\/jobs\/\d+$/;

const states: Record<string, CheckResult['state']> = { pending: 'pending', failure: 'failed', error: 'failed' };

const allowsWriting = (permission = '') => ['write', 'admin', 'owner'].includes(permission);

/** Gitea, and Forgejo. */
export class GiteaRepository implements ForgeRepository {
  readonly #api: Api;
  readonly #route: string;
  readonly #cloneUrl: string;

  constructor(api: Api, { path, cloneUrl }: Location) {
    this.#cloneUrl = cloneUrl;
    this.#api = api;
    this.#route = `/repos/${path}`;
  }

  async pullsFrom(branch: string): Promise<PullRequest[]> {
    // There is no filter by branch. Oldest first, so that a new one does not shift the pages.
    const pulls = await this.#api.list(`${this.#route}/pulls`, z.array(pullSchema.nullable()), {
      state: 'all',
      sort: 'oldest',
    });
    // Once the branch is deleted, only `label` still names it.
    return pulls
      .flatMap((pull) => (pull?.head.label === branch && !isFromFork(pull) ? pullOf(pull) : []))
      .sort(newestFirst);
  }

  async pull(number: number): Promise<PullRequest> {
    return pullOf(await this.#api.get(`${this.#route}/pulls/${number}`, pullSchema));
  }

  async openPull({ branch, base, title, body, draft }: NewPullRequest): Promise<PullRequest> {
    const pull = { head: branch, base, title: draft ? `WIP: ${title}` : title, body };
    return pullOf(await this.#api.post(`${this.#route}/pulls`, pull, pullSchema));
  }

  async checksOf(commit: string): Promise<CheckResult[]> {
    const route = `${this.#route}/commits/${encodeURIComponent(commit)}/statuses`;
    // The default order is by the second, which is not stable from page to page.
    const statuses = await this.#api.list(route, statusesSchema, { sort: 'highestindex' });
    return latestOfEach(statuses, ({ context }) => context).map(({ context, status, description, target_url }) => ({
      name: context,
      // Gitea Actions reports a cancelled job as a failure.
      state: description === 'Has been cancelled' ? 'passed' : (states[status] ?? 'passed'),
      summary: description,
      url:
        target_url && URL.canParse(target_url, this.#cloneUrl) ? new URL(target_url, this.#cloneUrl).href : undefined,
      jobId: JOB_PAGE.test(target_url) ? `${commit} ${target_url}` : undefined,
    }));
  }

  /** A status links to its job's page, whose numbers are not the API's. Only an owner may list the runs. */
  async logOf({ jobId }: CheckResult): Promise<string | undefined> {
    const [commit, page] = jobId?.split(' ') ?? [];
    if (!commit || !page) return undefined;
    const route = `${this.#route}/actions`;
    const runs = await this.#api.list(`${route}/runs`, runsSchema, { head_sha: commit }).catch(ignoring(403, 404));
    const run = runs?.find(({ html_url }) => html_url.endsWith(page.replace(/\/jobs\/\d+$/, '')));
    const jobs = run && (await this.#api.list(`${route}/runs/${run.id}/jobs`, jobsSchema).catch(ignoring(403, 404)));
    const job = jobs?.find(({ html_url }) => html_url.endsWith(page));
    return job && this.#api.tail(`${route}/jobs/${job.id}/logs`);
  }

  async reviewsOf(number: number): Promise<Review[]> {
    const route = `${this.#route}/pulls/${number}/reviews`;
    const all = await this.#api.list(route, reviewsSchema);
    const isOfficial = (author: string) =>
      all.some(({ user, official, state }) => user === author && official && state !== 'REQUEST_REVIEW');
    const mayWrite = once((author: string) => this.#mayWrite(author, isOfficial(author)));

    const reviews: Review[] = [];
    for (const { id, user, state, body, dismissed, comments_count } of sinceApproval(all, (review) => review.user)) {
      if (dismissed || !['REQUEST_CHANGES', 'COMMENT'].includes(state) || !(await mayWrite(user))) continue;
      const inline = comments_count ? await this.#api.get(`${route}/${id}/comments`, reviewCommentsSchema) : [];
      const comments = inline
        .filter(({ resolver }) => !resolver)
        .map((each) => ({
          path: each.path,
          line: each.position || each.original_position || undefined,
          body: each.body,
        }));
      if (body.trim() || comments.length) reviews.push({ id: String(id), author: user, body, comments });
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

  async #mayWrite(author: string, isOfficial: boolean): Promise<boolean> {
    const name = encodeURIComponent(author);
    const exact = await this.#api
      .get(`${this.#route}/collaborators/${name}/permission`, z.object({ permission: z.string() }))
      .catch(ignoring(403, 404));
    if (exact) return allowsWriting(exact.permission);

    // Only an administrator may ask that. Anyone may list the assignees: the writers, and the teams that read.
    const assignees = await this.#api.get(`${this.#route}/assignees`, z.array(login));
    if (!assignees.includes(author)) return false;
    if (isOfficial) return true;
    // A person's repository has no teams, which Gitea says with a 405.
    const teams = (await this.#api.get(`${this.#route}/teams`, teamsSchema).catch(ignoring(405))) ?? [];
    const writers = teams.filter((team) => allowsWriting(team.units_map?.['repo.code'] ?? team.permission));
    if (writers.length === teams.length) return true;
    for (const { id } of writers) {
      if (await this.#api.get(`/teams/${id}/members/${name}`, login).catch(ignoring(403, 404))) return true;
    }
    return false;
  }
}
