// No key is stored, so what holds one is stored altered. These rules keep an altered request from being acted on.
import { failure, UsageError } from '../protocol/errors.ts';
import { describeWorkspace } from '../protocol/events.ts';
import { titleOf, type TurnOptions, type TurnRequest } from '../protocol/request.ts';
import { REDACTED, type Secrets } from '../protocol/secrets.ts';
import type { Ledger, TurnTransaction } from './ledger.ts';
import { requestOf } from './queries.ts';
import type { Turn } from './turn.ts';

const ADVICE = 'pawl stores no key, so it cannot keep that as it was given.';

export const commandsIn = ({ setup, check }: TurnOptions): string[] =>
  [setup, check].filter((command) => command !== undefined);

/** A prompt can do without a key. A command or a workspace would become another one. */
export function refuseKeysIn({ setup, check, workspace }: TurnRequest, secrets: Secrets): void {
  const [field] = Object.entries({ setup, check, workspace }).find(([, value]) => secrets.isIn(value)) ?? [];
  if (field) throw new UsageError(`${field}: it holds a key or a password. ${ADVICE}`);
}

/** False if the command holds a key, or held one when some process that knew the key stored it. */
export function isAsGiven(tx: TurnTransaction, command: string): boolean {
  return !tx.holdsKey(command) && (!command.includes(REDACTED) || tx.turn.lifecycle.verbatimCommands.includes(command));
}

/** For keys that only a worker knows, and for commands that an earlier turn passes on. */
export function refuseAltered(tx: TurnTransaction, options: TurnOptions): void {
  const field = (['setup', 'check'] as const).find((name) => !isAsGiven(tx, options[name] ?? ''));
  if (field)
    throw failure(
      'InvalidRequest',
      `${field}: it holds a key or a password. ${ADVICE} Resume the turn with another --${field}.`,
    );
  const { workspace } = tx.turn;
  if (tx.holdsKey(workspace) || describeWorkspace(workspace).includes(REDACTED)) {
    throw failure('InvalidRequest', `workspace: it holds a key or a password. ${ADVICE}`);
  }
}

/** Takes the keys that this worker knows out of a request that a client stored without knowing them. */
export async function redactRequest(ledger: Ledger, turn: Turn): Promise<void> {
  const request = await requestOf(ledger, turn.id);
  if (!ledger.secrets.isIn([request, turn.labels])) return;
  await ledger.update(turn.id, async (tx) => {
    const body = tx.encode(request);
    await tx.db.updateTable('requests').set({ body }).where('turn_id', '=', turn.id).execute();
    for (const [name, value] of Object.entries(turn.labels)) {
      await tx.db
        .updateTable('labels')
        .set({ value: ledger.secrets.redact(value) })
        .where('turn_id', '=', turn.id)
        .where('name', '=', name)
        .execute();
    }
    // The old title may end in the middle of a key.
    tx.retitle(titleOf(JSON.parse(body) as TurnRequest));
  });
}
