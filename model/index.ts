// Asks a provider for the next step. It knows nothing of Temporal or the store.
export { traitsOfModel } from './catalog.ts';
export { checkModel } from './checkup.ts';
export { ModelClient } from './client.ts';
export { isTransient } from './cloud/index.ts';
export { Conversations } from './conversation.ts';
export { askGuardian } from './guardian.ts';
export { describeApprovals, describeEnvironment, describeSkills, instructionsFor } from './instructions.ts';
export { Providers } from './providers.ts';
export { modelSettings, type ModelDefaults } from './settings.ts';
export { sampleStep, transportFor } from './step.ts';
