// What pawl needs of a forge. Nothing here retries: a failure is `ForgeUnavailable` or `DeliveryRefused`.

import type { PullState } from '../protocol/delivery.ts';

export interface PullRequest {
  number: number;
  url: string;
  state: PullState;
  author: string;
  body: string;
  /** The commit at the tip of its branch, as the forge last saw it. */
  head: string;
  /** The branch that it is to be merged into. */
  base: string;
}

export interface NewPullRequest {
  branch: string;
  base: string;
  title: string;
  body: string;
  draft: boolean;
}

/** The latest result of one check on one commit. A skipped or cancelled one counts as passed. */
export interface CheckResult {
  name: string;
  state: 'pending' | 'passed' | 'failed';
  /** The forge's own words on it. */
  summary: string;
  url?: string;
  /** What `logOf` needs, where the forge ran the job itself. */
  jobId?: string;
}

/** A submitted review that asks for something. Approvals, and what was dismissed or resolved, are left out. */
export interface Review {
  /** Stays the same for as long as the review exists. */
  id: string;
  author: string;
  body: string;
  comments: { path?: string; line?: number; body: string }[];
}

export interface Comment {
  author: string;
  body: string;
}

/** One repository on its forge. Every list is whole, however many pages it has. */
export interface ForgeRepository {
  /** Open or not, from this branch of this repository and not of a fork. Newest first. */
  pullsFrom(branch: string): Promise<PullRequest[]>;
  pull(number: number): Promise<PullRequest>;
  /** If the forge says that there is one already, this fails as `ForgeUnavailable`, so that the next attempt looks it up. */
  openPull(pull: NewPullRequest): Promise<PullRequest>;
  checksOf(commit: string): Promise<CheckResult[]>;
  /** The end of a job's log. Undefined where the forge has none, or will not give it. */
  logOf(check: CheckResult): Promise<string | undefined>;
  /** Only those of people with write access. Oldest first. */
  reviewsOf(number: number): Promise<Review[]>;
  /** The name of the token's own account. Undefined where the forge will not say. */
  account(): Promise<string | undefined>;
  commentsOn(number: number): Promise<Comment[]>;
  comment(number: number, body: string): Promise<void>;
}

/** A repository's forge, as the configuration has it. */
export interface Forge {
  /** Workers that share this share the limit on writes. */
  url: string;
  /** The repository's URL for git over HTTP, also where it was named by an ssh URL. */
  cloneUrl: string;
  protectedPaths: string[] | undefined;
  pollIntervalMs: number;
  writesPerMinute: number;
  /** For git. The password is added to the secrets. */
  credentials(signal: AbortSignal): Promise<{ username: string; password: string }>;
  open(signal: AbortSignal): ForgeRepository;
}
