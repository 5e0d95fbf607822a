export { callFreeform, callTool, exec, partial, patch, pause, say, think } from './parts.ts';
export type { OutputPart, Part } from './parts.ts';
export { fault, reply, withHeaders, withPace, withUsage } from './replies.ts';
export type { ProviderError, Reply, StreamedReply } from './replies.ts';
export type { Item, ModelRequest } from './request.ts';
export { ScriptedModel } from './scripted-model.ts';
export type { Script, Step } from './scripted-model.ts';
export { startTestEnvironment } from './environment.ts';
export type { TestEnvironment, TestOptions } from './environment.ts';
