import { failure } from '../protocol/errors.ts';
import type { Surroundings } from './layout.ts';
import type { Launch } from './spec.ts';

/** One system's way to confine a command. An instance exists only once it has been seen to work. */
export interface Backend {
  /** Whether a command can be given a proxy and no other way out. */
  readonly filtersNetwork: boolean;
  wrap(argv: Launch['argv'], cwd: string, surroundings: Surroundings): Launch;
}

export const PROBE_TIMEOUT_MS = 20_000;

const WITHOUT_SANDBOX = 'If this machine or container is itself disposable, pass --sandbox danger-full-access.';

export const refusal = (...lines: string[]) => failure('Sandbox', [...lines, WITHOUT_SANDBOX].join('\n'));
