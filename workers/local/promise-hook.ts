import { createRequire } from 'node:module';

/**
 * Removes the hook behind Temporal's `__stack_trace` query. With workflows on the main thread, it sees every promise of
 * the process and costs a tenth of a step. The SDK has no option for this, and its version is pinned.
 */
export function removePromiseHook(): void {
  const inSdk = createRequire(createRequire(import.meta.url).resolve('@temporalio/worker'));
  const { globalHandlers } = inSdk('./workflow/vm-shared.js') as { globalHandlers: { stopPromiseHook(): void } };
  globalHandlers.stopPromiseHook();
}
