// Asks a provider for the next step. It knows nothing of Temporal or the store.
export { ModelClient, originOf, type Reply } from './client.ts';
export { compact, isFull, needsCompaction, summaryInput, type SummaryInput } from './compaction.ts';
export { Conversation, Conversations, estimateTokens } from './conversation.ts';
export type { ApiError } from './errors.ts';
export { describeApprovals, describeEnvironment, INSTRUCTIONS } from './instructions.ts';
export { factsOf } from './output.ts';
export { Providers, type Provider } from './providers.ts';
export { judge, needsFallback } from './retry.ts';
export type { Completion, Prompt } from './wires/wire.ts';
