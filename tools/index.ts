// Takes one call from its arguments to its result. It knows nothing of Temporal or the store.
export {
  afterAttempt,
  allowsUnsandboxed,
  applyRules,
  asksAfterDenial,
  beforeAttempt,
  withGrant,
} from './approval-policy.ts';
export { ShellRules } from './approval-rules.ts';
export { toTool } from './define-tool.ts';
export { execCommand, writeStdin } from './exec-command.ts';
export { Hooks } from './hooks.ts';
export { McpServers } from './mcp/servers.ts';
export { applyPatch, runPatch } from './patch/apply-patch.ts';
export { patchInCommand } from './patch/heredoc.ts';
export { Sessions } from './sessions.ts';
export { runShell } from './shell.ts';
export type { Intent, Tool, ToolContext, ToolResult } from './tool.ts';
export { specOf, Toolbox } from './toolbox.ts';
export { updatePlan } from './update-plan.ts';
export { viewImage } from './view-image.ts';
