// The commands under `pawl token`.

import type { NewToken, Role } from '../../protocol/callers.ts';
import { withSession } from '../session.ts';
import { print, printJson, warn } from '../terminal.ts';

export const create = (
  name: string,
  { role, team, expires }: { role: string[] } & Pick<NewToken, 'team' | 'expires'>,
) =>
  withSession({}, async ({ gateway }) => {
    const roles = role.flatMap((given) => given.split(',')) as Role[];
    print(await gateway.tokens.create({ name, roles, team, expires }));
    warn('Keep it now: only its hash is stored. Callers give it as PAWL_API_TOKEN.');
    return 0;
  });

export const ls = ({ json }: { json?: boolean }) =>
  withSession({ json }, async ({ gateway }) => {
    const tokens = await gateway.tokens.list();
    const rows = tokens.map(({ name, roles, team, expiresAt }) => {
      const expiry = expiresAt && Date.parse(expiresAt) <= Date.now() ? 'expired' : (expiresAt ?? 'never');
      return [name, roles.join(','), team ?? '-', expiry];
    });
    const table = [['NAME', 'ROLES', 'TEAM', 'EXPIRES'], ...rows];
    const widthOf = (column: number) => Math.max(...table.map((row) => row[column]?.length ?? 0));
    if (json) printJson(tokens);
    else if (tokens.length === 0) warn('No tokens.');
    else
      for (const row of table)
        print(
          row
            .map((cell, column) => cell.padEnd(widthOf(column)))
            .join('  ')
            .trimEnd(),
        );
    return 0;
  });

export const revoke = (name: string) =>
  withSession({}, async ({ gateway }) => {
    await gateway.tokens.revoke(name);
    warn(`The token ${name} is revoked.`);
    return 0;
  });
