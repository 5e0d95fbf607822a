/** From the fewest rights to the most. */
export const sandboxModes = ['read-only', 'workspace-write', 'danger-full-access'] as const;

export type SandboxMode = (typeof sandboxModes)[number];

export const exceeds = (mode: SandboxMode, limit: SandboxMode) =>
  sandboxModes.indexOf(mode) > sandboxModes.indexOf(limit);

export const approvalPolicies = ['never', 'on-request', 'on-failure', 'always'] as const;
export const reviewers = ['user', 'guardian'] as const;
