// A thread's files: clones, snapshots and diffs. It knows nothing of Temporal or the store.
export { readAgentsFiles, type AgentsFile } from './agents-files.ts';
export { Clones } from './clones.ts';
export { repositoryRoot } from './repository.ts';
export { Snapshots } from './snapshots.ts';
