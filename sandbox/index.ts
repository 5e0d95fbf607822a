// Runs a turn's processes, and leaves none behind. It knows nothing of Temporal or the store.
export { textOrEmpty } from './attempt.ts';
export { denialOf } from './denial.ts';
export { gitFoldersIn } from './git-access.ts';
export { hasGitLfs, LFS_FILTER } from './git-settings.ts';
export { registerHome } from './homes.ts';
export { withoutJvmNotice } from './jvm.ts';
export { hasLapsed, monotonicMs, untilHeld, type Lease } from './lease.ts';
export { describeLimits, formatSize } from './limits.ts';
export { tryLock, waitForLock, type Lock } from './lock.ts';
export type { Argv, CommandResult, Progress } from './messages.ts';
export { builtFile, crossesLinkIn, isFolder, isWithin, lineage, realHome, realPath, realPathOr } from './paths.ts';
export { hiddenPathsOf, startFolderOf, writableRootsOf, writeAccessOf, type SandboxPolicy } from './policy.ts';
export {
  runCredentialCommand,
  runProgram,
  startProgram,
  type ProgramOptions,
  type ProgramResult,
  type RunningProgram,
} from './programs.ts';
export { Sandbox } from './sandbox.ts';
export { execFile, type RunningCommand } from './supervisor.ts';
