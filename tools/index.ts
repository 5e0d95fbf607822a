// Takes one call from its arguments to its result. It knows nothing of Temporal or the store.
export { allowsUnsandboxed } from './approval-policy.ts';
export { toTool } from './define-tool.ts';
export { runCall, type Job } from './pipeline.ts';
export type { StartAgent } from './spawn-agent.ts';
export type { Tool } from './tool.ts';
export { traitsOf } from './specs.ts';
export { Toolbox } from './toolbox.ts';
