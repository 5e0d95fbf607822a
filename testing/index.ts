export { callTool, exec, fault, partial, patch, pause, reply, say, think, withUsage } from './replies.ts';
export type { Part, ProviderError, Reply } from './replies.ts';
export type { Item, ModelRequest } from './request.ts';
export { ScriptedModel } from './scripted-model.ts';
export type { Script, Step } from './scripted-model.ts';
export { startTestEnvironment } from './environment.ts';
export type { TestEnvironment, TestOptions } from './environment.ts';
