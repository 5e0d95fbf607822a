// One interface over GitHub, GitLab and Gitea. It knows nothing of Temporal or the store.
export type { Forge, ForgeRepository, PullRequest } from './forge.ts';
export { Forges } from './forges.ts';
export { conflictFinding, findingsOn, promptFor, type Finding } from './findings.ts';
export { commentOf, commitMessageOf, markerOf, pullBodyOf, titleOf, type Report } from './writing.ts';
