// How often each kind of thread and of turn comes. Most are plain, since the others cost several times as much.
import type { ThreadKind, TurnKind } from './checker/evidence.ts';
import type { Random } from './random.ts';

const weighted = <Kind extends string>(weights: Partial<Record<Kind, number>>) =>
  (Object.entries(weights) as [Kind, number][]).flatMap(([kind, weight]) => Array<Kind>(weight).fill(kind));

const THREADS = weighted<ThreadKind>({ clone: 72, folder: 10, environment: 7, delivery: 5, watch: 3, batch: 3 });
const TURNS = weighted<TurnKind>({
  commands: 80,
  patch: 4,
  approval: 3,
  edit: 3,
  mcp: 3,
  background: 3,
  hooks: 2,
  'sub-agent': 2,
});

/** What the release has from which the run upgrades. */
const EARLY_THREADS = THREADS.filter((kind) => kind === 'clone' || kind === 'folder');
const EARLY_TURNS = TURNS.filter((kind) => kind === 'commands' || kind === 'patch' || kind === 'approval');

export const pickThreadKind = (random: Random, isEarly: boolean) => random.pick(isEarly ? EARLY_THREADS : THREADS);
export const pickTurnKind = (random: Random, isEarly: boolean) => random.pick(isEarly ? EARLY_TURNS : TURNS);

export function pickLength(random: Random, kind: ThreadKind): number {
  return random.between(1, kind === 'clone' || kind === 'folder' ? 30 : 3);
}

/** A thread, and the kinds of its turns where chance is not to decide them. */
export type Choice = { kind: ThreadKind; turns?: TurnKind[] };

/** These come first, so that even a short run has every kind. The slowest lead. */
export const ONE_OF_EACH: readonly Choice[] = [
  { kind: 'watch' },
  { kind: 'batch' },
  { kind: 'delivery', turns: ['commands', 'patch'] },
  { kind: 'environment' },
  { kind: 'clone', turns: ['sub-agent', 'edit'] },
  { kind: 'clone', turns: ['approval', 'mcp'] },
  { kind: 'folder', turns: ['background', 'hooks'] },
];
