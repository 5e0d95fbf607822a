// Runs a turn's processes, and leaves none behind. It knows nothing of Temporal or the store.
export { credentialPaths } from './credentials.ts';
export { DENIAL_PHRASES, isDenial } from './denial.ts';
export { builtFile } from './dist.ts';
export { isWithin, realHome, realPath, realPathOr } from './host-paths.ts';
export { claimLength, monotonicMs, type Lease } from './lease.ts';
export { tryLock, waitForLock, type Lock } from './lock.ts';
export type { SandboxPolicy } from './policy.ts';
export { runGroup, type GroupResult } from './process-group.ts';
export { Sandbox } from './sandbox.ts';
export type { CommandResult, Launch, Progress } from './spec.ts';
export { Supervisor, type RunningCommand } from './supervisor.ts';
export { markedTree, MARKER, stopTree } from './tree.ts';
export { writableRootsOf, writeAccessOf } from './write-access.ts';
