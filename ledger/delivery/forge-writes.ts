import type { Ledger } from '../ledger.ts';

/** Moves the time of a forge's next write, which all workers share. Returns how long it is until the earlier one. */
function moveNextWrite({ store }: Ledger, forge: string, move: (nextAt: number) => number): Promise<number> {
  return store.transaction(async (db) => {
    await store.backend.serialize(db, `forge ${forge}`);
    const now = await store.now(db);
    const known = await db.selectFrom('forge_writes').select('next_at').where('forge', '=', forge).executeTakeFirst();
    const nextAt = Math.max(now, known?.next_at ?? 0);
    const row = { forge, next_at: Math.ceil(move(nextAt)) };
    await db
      .insertInto('forge_writes')
      .values(row)
      .onConflict((taken) => taken.column('forge').doUpdateSet(row))
      .execute();
    return nextAt - now;
  });
}

/** Takes the next free moment for one write, and says how long to wait for it. */
export const reserveForgeWrite = (ledger: Ledger, forge: string, perMinute: number) =>
  moveNextWrite(ledger, forge, (nextAt) => nextAt + 60_000 / perMinute);

/** The forge has asked for a pause. */
export const pauseForgeWrites = (ledger: Ledger, forge: string, until: number) =>
  moveNextWrite(ledger, forge, (nextAt) => Math.max(nextAt, until));
