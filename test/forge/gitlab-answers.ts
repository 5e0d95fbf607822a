// The fields of GitLab's answers that pawl reads. A test has the compiler hold them to GitLab's client types.
import type * as GitLab from '@gitbeaker/core';

/** The client's types allow any other field, which would let a misspelt one pass. */
type Known<T> = { [K in keyof T as string extends K ? never : K]?: T[K] };
type User = Known<GitLab.UserSchema>;
type By<T> = Omit<Known<T>, 'author' | 'position'> & { author?: User };

/** The client's types lack `resolved`, which GitLab's documentation has. */
type Note = By<GitLab.MergeRequestDiscussionNoteSchema> & {
  resolved?: boolean;
  position?: Known<GitLab.DiscussionNotePositionTextSchema>;
};

export const users = {
  developer: { id: 1, username: 'developer', bot: false },
  reporter: { id: 2, username: 'reporter', bot: false },
  stranger: { id: 3, username: 'stranger', bot: false },
  bot: { id: 4, username: 'project_9_bot', bot: true },
} satisfies Record<string, User>;

export const member = (access_level: GitLab.MemberSchema['access_level']): Known<GitLab.MemberSchema> => ({
  access_level,
});

export const mergeRequest = (iid: number, state: string, source_project_id = 9): By<GitLab.MergeRequestSchema> => ({
  iid,
  state,
  source_project_id,
  target_project_id: 9,
  web_url: `https://gitlab.example/acme/web/shop/-/merge_requests/${iid}`,
  author: users.bot,
  description: null,
  sha: 'abc',
  target_branch: 'main',
});

export const pipelines: Known<GitLab.PipelineSchema>[] = [
  { id: 4, ref: 'other', source: 'web', status: 'failed', web_url: 'https://gitlab.example/4' },
  { id: 3, ref: 'pawl/fix', source: 'external', status: 'failed' },
  { id: 2, ref: 'pawl/fix', source: 'push', status: 'failed' },
  { id: 1, ref: 'pawl/fix', source: 'push', status: 'failed' },
];

export const jobs: Known<GitLab.JobSchema>[] = [
  {
    id: 21,
    name: 'test',
    status: 'failed',
    allow_failure: false,
    failure_reason: 'script_failure',
    web_url: 'https://gitlab.example/21',
  },
  { id: 22, name: 'lint', status: 'failed', allow_failure: true },
  { id: 23, name: 'deploy', status: 'manual', allow_failure: false },
  { id: 24, name: 'build', status: 'running', allow_failure: false },
];

export const statuses: Known<GitLab.CommitStatusSchema>[] = [
  { id: 11, name: 'build', status: 'failed', allow_failure: false },
  { id: 21, name: 'test', status: 'failed', allow_failure: false },
  { id: 31, name: 'jenkins', status: 'failed', description: '2 tests failed', target_url: 'https://ci.example/1' },
];

export const note = (id: number, author: User, body: string, more: Note = {}): Note => ({
  id,
  author,
  body,
  system: false,
  resolvable: true,
  resolved: false,
  ...more,
});

export const inlineNote = note(1, users.developer, 'Rename it.', {
  position: { new_path: 'a.ts', old_path: 'a.ts', new_line: '7' },
});

export const discussion = (
  id: string,
  ...notes: Note[]
): Omit<Known<GitLab.DiscussionSchema>, 'notes'> & { notes: Note[] } => ({ id, notes });
