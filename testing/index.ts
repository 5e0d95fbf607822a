export { callTool, exec, partial, patch, pause, say, think } from './parts.ts';
export type { Part } from './parts.ts';
export { fault, reply, withUsage } from './replies.ts';
export type { ProviderError, Reply } from './replies.ts';
export type { Item, ModelRequest } from './request.ts';
export { ScriptedModel } from './scripted-model.ts';
export type { Script, Step } from './scripted-model.ts';
export { startTestEnvironment } from './environment.ts';
export type { TestEnvironment, TestOptions } from './environment.ts';
