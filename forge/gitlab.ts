import { z } from 'zod';
import type { Api } from './api.ts';
import { ignoring } from './errors.ts';
import type { CheckResult, Comment, ForgeRepository, NewPullRequest, PullRequest, Review } from './forge.ts';
import type { Location } from './location.ts';
import { latestOfEach, newestFirst, once, text } from './shapes.ts';

const DEVELOPER = 30;

const user = z.object({ id: z.number(), username: z.string() });

const mergeRequestSchema = z.object({
  iid: z.number(),
  web_url: z.string(),
  state: z.string(),
  author: user.nullish(),
  description: text,
  sha: text,
  target_branch: z.string(),
  source_project_id: z.number().nullable(),
  target_project_id: z.number(),
});

const pipelinesSchema = z.array(
  z.object({ id: z.number(), ref: text, source: text, status: z.string(), web_url: text }),
);

/** A job, or a commit's status. The two share their ids. */
const resultsSchema = z.array(
  z.object({
    id: z.number(),
    name: z.string(),
    status: z.string(),
    allow_failure: z.boolean().nullish(),
    description: text,
    failure_reason: text,
    target_url: text,
    web_url: text,
  }),
);

/** GitLab's documentation has a number, and its client's types a string. */
const lineNumber = z.coerce.number().nullish();

const noteSchema = z.object({
  id: z.number(),
  author: user,
  body: text,
  system: z.boolean(),
  resolvable: z.boolean().nullish(),
  resolved: z.boolean().nullish(),
  position: z.object({ new_path: text, old_path: text, new_line: lineNumber, old_line: lineNumber }).nullish(),
});
const discussionsSchema = z.array(z.object({ id: z.string(), notes: z.array(noteSchema) }));

/** `locked` is a moment of merging, which may still fail. */
const pullOf = (request: z.infer<typeof mergeRequestSchema>): PullRequest => ({
  number: request.iid,
  url: request.web_url,
  state: request.state === 'merged' || request.state === 'closed' ? request.state : 'open',
  author: request.author?.username ?? 'ghost',
  body: request.description,
  head: request.sha,
  base: request.target_branch,
});

function stateOf({ status, allow_failure }: z.infer<typeof resultsSchema>[number]): CheckResult['state'] {
  if (status === 'failed') return allow_failure ? 'passed' : 'failed';
  return ['success', 'skipped', 'manual', 'canceled', 'canceling'].includes(status) ? 'passed' : 'pending';
}

export class GitLabRepository implements ForgeRepository {
  readonly #api: Api;
  readonly #route: string;

  constructor(api: Api, { path }: Location) {
    this.#api = api;
    this.#route = `/projects/${encodeURIComponent(path)}`;
  }

  async pullsFrom(branch: string): Promise<PullRequest[]> {
    const query = { state: 'all', scope: 'all', source_branch: branch };
    const requests = await this.#api.list(`${this.#route}/merge_requests`, z.array(mergeRequestSchema), query);
    return requests
      .filter((request) => request.source_project_id === request.target_project_id)
      .map(pullOf)
      .sort(newestFirst);
  }

  async pull(number: number): Promise<PullRequest> {
    return pullOf(await this.#api.get(`${this.#route}/merge_requests/${number}`, mergeRequestSchema));
  }

  async openPull({ branch, base, title, body, draft }: NewPullRequest): Promise<PullRequest> {
    const request = {
      source_branch: branch,
      target_branch: base,
      title: draft ? `Draft: ${title}` : title,
      description: body,
    };
    return pullOf(await this.#api.post(`${this.#route}/merge_requests`, request, mergeRequestSchema));
  }

  async checksOf(commit: string): Promise<CheckResult[]> {
    const all = await this.#api.list(`${this.#route}/pipelines`, pipelinesSchema, { sha: commit });
    const results = await this.#api.list(
      `${this.#route}/repository/commits/${encodeURIComponent(commit)}/statuses`,
      resultsSchema,
    );
    const jobIds = new Set<number>();
    const unstarted: CheckResult[] = [];
    for (const { id, source, status, web_url } of latestOfEach(all, (each) => `${each.source} ${each.ref}`)) {
      // An external pipeline only holds the statuses that others have posted.
      if (source === 'external') continue;
      const jobs = await this.#api.list(`${this.#route}/pipelines/${id}/jobs`, resultsSchema);
      for (const job of jobs) jobIds.add(job.id);
      results.push(...jobs);
      if (status === 'failed' && !jobs.length)
        unstarted.push({
          name: 'pipeline',
          state: 'failed',
          summary: 'The pipeline failed with no job of its own.',
          url: web_url,
        });
    }
    const checks = latestOfEach(results, ({ name }) => name).map((result) => ({
      name: result.name,
      state: stateOf(result),
      summary: result.description || result.failure_reason || result.status,
      url: result.web_url || result.target_url || undefined,
      jobId: jobIds.has(result.id) ? String(result.id) : undefined,
    }));
    return [...checks, ...unstarted];
  }

  async logOf({ jobId }: CheckResult): Promise<string | undefined> {
    return jobId && this.#api.tail(`${this.#route}/jobs/${encodeURIComponent(jobId)}/trace`);
  }

  /** Each unresolved discussion is a review, and becomes a new one when someone with write access replies. */
  async reviewsOf(number: number): Promise<Review[]> {
    const discussions = await this.#api.list(`${this.#route}/merge_requests/${number}/discussions`, discussionsSchema);
    const mayWrite = once((id: number) => this.#mayWrite(id));
    const found: { order: number; review: Review }[] = [];
    for (const discussion of discussions) {
      if (!discussion.notes.some(({ resolvable, resolved }) => resolvable && !resolved)) continue;
      const notes = [];
      for (const note of discussion.notes) {
        if (!note.system && !note.body.includes('<!-- pawl') && (await mayWrite(note.author.id))) notes.push(note);
      }
      const last = notes.at(-1);
      if (!last) continue;
      const place = discussion.notes[0]?.position;
      const path = place?.new_path || place?.old_path || undefined;
      const line = place?.new_line ?? place?.old_line ?? undefined;
      const comments = notes.map(({ body }) => ({ path, line, body }));
      found.push({
        order: last.id,
        review: { id: `${discussion.id}:${last.id}`, author: last.author.username, body: '', comments },
      });
    }
    return found.sort((a, b) => a.order - b.order).map(({ review }) => review);
  }

  async account(): Promise<string | undefined> {
    return (await this.#api.get('/user', user).catch(ignoring(403, 404)))?.username;
  }

  async commentsOn(number: number): Promise<Comment[]> {
    const query = { order_by: 'created_at', sort: 'asc' };
    const notes = await this.#api.list(`${this.#route}/merge_requests/${number}/notes`, z.array(noteSchema), query);
    return notes.filter(({ system }) => !system).map(({ author, body }) => ({ author: author.username, body }));
  }

  async comment(number: number, body: string): Promise<void> {
    await this.#api.post(`${this.#route}/merge_requests/${number}/notes`, { body }, z.object({ id: z.number() }));
  }

  async #mayWrite(userId: number): Promise<boolean> {
    const member = await this.#api
      .get(`${this.#route}/members/all/${userId}`, z.object({ access_level: z.number() }))
      .catch(ignoring(404));
    if (!member || member.access_level < DEVELOPER) return false;
    const account = await this.#api
      .get(`/users/${userId}`, z.object({ bot: z.boolean().nullish() }))
      .catch(ignoring(403, 404));
    return !account?.bot;
  }
}
