import { createHash, randomBytes } from 'node:crypto';
import { TOKEN_PREFIX, type NewToken, type Role, type TokenSummary } from '../protocol/callers.ts';
import { parseDuration } from '../protocol/duration.ts';
import { UsageError } from '../protocol/errors.ts';
import type { Schema } from '../store/index.ts';
import type { Ledger, Readable } from './ledger.ts';

/** A token is 256 random bits, so a fast hash is as good as a slow one. */
const hashOf = (token: string) => createHash('sha256').update(token).digest('hex');

const summaryOf = ({ name, roles, team, created_at, expires_at }: Schema['tokens']): TokenSummary => ({
  name,
  roles: JSON.parse(roles) as Role[],
  team,
  createdAt: new Date(created_at).toISOString(),
  expiresAt: expires_at === null ? null : new Date(expires_at).toISOString(),
});

/** Returns the token, which nothing can show again. */
export function createToken({ store }: Ledger, { name, roles, team, expires }: NewToken): Promise<string> {
  const token = TOKEN_PREFIX + randomBytes(32).toString('hex');
  return store.transaction(async (db) => {
    const now = await store.now(db);
    const expires_at = expires ? now + (parseDuration(expires) ?? 0) : null;
    const row = {
      name,
      hash: hashOf(token),
      roles: JSON.stringify([...new Set(roles)]),
      team,
      created_at: now,
      expires_at,
    };
    const added = await db
      .insertInto('tokens')
      .values(row)
      .onConflict((known) => known.column('name').doNothing())
      .returning('name')
      .executeTakeFirst();
    if (!added)
      throw new UsageError(`There is a token ${name} already. Revoke it, or choose another name.`, 'conflict');
    return token;
  });
}

export async function listTokens({ db }: Readable): Promise<TokenSummary[]> {
  return (await db.selectFrom('tokens').selectAll().orderBy('name').execute()).map(summaryOf);
}

export async function revokeToken({ store }: Ledger, name: string): Promise<void> {
  const removed = await store.transaction((db) =>
    db.deleteFrom('tokens').where('name', '=', name).returning('name').executeTakeFirst(),
  );
  if (!removed) throw new UsageError(`There is no token ${name}.`, 'notFound');
}

/** Undefined if it is unknown, revoked or expired. */
export async function findToken({ store }: Ledger, token: string): Promise<TokenSummary | undefined> {
  const row = await store.db
    .selectFrom('tokens')
    .selectAll()
    .where('hash', '=', hashOf(token))
    .where((eb) => eb.or([eb('expires_at', 'is', null), eb('expires_at', '>', store.backend.now)]))
    .executeTakeFirst();
  return row && summaryOf(row);
}

/** The team of the turn or the batch that has this id: null if it has none, and undefined if the id is free. */
export async function teamOf({ db }: Readable, id: string): Promise<string | null | undefined> {
  const batches = db.selectFrom('batches').select('team').where('id', '=', id);
  return (await db.selectFrom('turns').select('team').where('id', '=', id).unionAll(batches).executeTakeFirst())?.team;
}
