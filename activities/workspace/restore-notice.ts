import { runtimeNote } from '../../protocol/items.ts';
import { callsAfter, rejectUnstarted, type TurnTransaction } from '../../store/index.ts';

const CALLS_NAMED = 20;

/** Tells the model and the followers that the files were rebuilt up to `revision`, and what that left out. */
export async function noteRestore(tx: TurnTransaction, revision: number): Promise<void> {
  const { turn } = tx;
  const missing = await callsAfter(tx.db, turn.threadId, revision);
  const source = revision ? 'from a checkpoint' : 'as a fresh clone, with no checkpoint';
  const lines = [
    '<workspace_restored>',
    `The earlier copy of the workspace is gone. It was restored ${source}, at ${turn.place?.path}.`,
    'Not restored: ignored files (such as dependencies and build output), running processes, commits, /tmp and $HOME.',
  ];
  if (missing.length) {
    lines.push(
      `The restored files are behind. Changes made by the last ${missing.length} call(s) may be lost, whatever their outputs said:`,
      ...missing.slice(-CALLS_NAMED).map((call) => `- ${call}`),
      'Check the files, and redo what is missing.',
    );
    await rejectUnstarted(tx, 'the restored workspace is behind, so it may not be as you expect.');
  }
  turn.inbox.push(runtimeNote([...lines, '</workspace_restored>'].join('\n')));
  const behind = missing.length ? ` It is behind: changes of the last ${missing.length} call(s) may be lost.` : '';
  tx.emit({
    type: 'Warning',
    message: `The workspace was restored ${source} on host ${turn.place?.hostName}.${behind}`,
  });
  turn.revision++;
}
