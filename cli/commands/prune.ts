import type { PruneOptions } from '../../protocol/operations.ts';
import { withSession } from '../session.ts';
import { print, printJson } from '../terminal.ts';

export function prune({ json, ...options }: PruneOptions & { json?: boolean }): Promise<number> {
  return withSession({ json }, async ({ gateway, view }) => {
    const pruned = await gateway.prune(options);
    if (json) printJson(pruned);
    else for (const id of pruned.threadIds) print(id);
    if (pruned.threadIds.length < pruned.count) view.notice(`Only the first ${pruned.threadIds.length} are listed.`);
    view.notice(
      `${options.dryRun ? 'Would remove' : 'Removed'} ${pruned.count} thread(s) idle for over ${options.olderThan}.`,
    );
    return 0;
  });
}
