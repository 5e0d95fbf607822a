import { getTurn } from '../../client/gateway.ts';
import type { TurnStatus } from '../../protocol/operations.ts';
import { withSession } from '../session.ts';
import { printJson, warn } from '../terminal.ts';
import { printLines } from '../view/print-lines.ts';
import { tableLines } from '../view/table.ts';

interface ListFlags {
  status?: TurnStatus;
  thread?: string;
  label?: Record<string, string>;
  limit: number;
  before?: string;
  json?: boolean;
}

export function ls({ status, thread, label, limit, before, json }: ListFlags): Promise<number> {
  return withSession({ json }, async ({ gateway }) => {
    const threadId = thread === undefined ? undefined : (await getTurn(gateway, thread)).threadId;
    const filter = { status, threadId, labels: label };
    const turns = await gateway.list({ ...filter, before, limit });
    const last = turns.at(-1)?.turnId;

    if (json) printJson(turns);
    else if (last) printLines(tableLines(turns));
    else warn('No turns.');

    if (turns.length === limit && (await gateway.list({ ...filter, before: last, limit: 1 })).length > 0)
      warn(`There are more. For the next page, use --before ${last}`);
    return 0;
  });
}
