// A thread's files: clones, snapshots and diffs. It knows nothing of Temporal or the store.
export { readAgentsFiles } from './agents-files.ts';
export { readSkills } from './skills.ts';
export { Branches, defaultBranchOf, trailersOf, type Update } from './branches/index.ts';
export { findRef } from './clone-cache.ts';
export { Clones } from './clones.ts';
export { Environments } from './environments.ts';
export { checkWorkspace, removeTree, resolveFolder, sandboxIdOf } from './folders.ts';
export { repositoryRoot } from './repository.ts';
export { Setups } from './setup/setups.ts';
export { checkStartingFolder, realStartFolderOf } from './starting-folder.ts';
export type { History } from './prepare.ts';
export { Workspaces } from './workspaces.ts';
export { isFailingDisk } from './git.ts';
