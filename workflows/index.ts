export { batch, dryRun, refreshPulls } from './batch.ts';
export { deliver } from './delivery.ts';
export { turn } from './turn.ts';
export { watch } from './watch.ts';
