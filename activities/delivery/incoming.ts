// Before a turn starts: what it needs to deliver is checked, and new commits are merged into its files.

import {
  branchOf,
  changeUpTo,
  filesOf,
  mayHavePushed,
  NO_ORIGIN,
  requestOf,
  settingsOf,
  type Turn,
} from '../../ledger/index.ts';
import { describeFiles, fileListOf } from '../../protocol/diffs.ts';
import { describeError, failure, TurnFailure } from '../../protocol/errors.ts';
import { isClone } from '../../protocol/events.ts';
import { isAwaitingSetup, type Placement } from '../../protocol/hosts.ts';
import { delivers } from '../../protocol/request.ts';
import type { History, Update, Workspaces } from '../../workspace/index.ts';
import { destinationOf, noForge, type DeliveryParts } from './destination.ts';

const DELIVERY_NOTE = `When you finish, pawl commits the files as you leave them and pushes them for review. Do not push or open a pull request yourself.
Begin your final message with a one-line title for the change, in the imperative. Then say what you changed and why.`;

interface Incoming {
  /** What the workspace is to be prepared from. */
  history: History;
  merged?: { head?: string; checkpoint?: Buffer };
  notes: string[];
  warnings: string[];
}

export class IncomingCommits {
  readonly #parts: Pick<DeliveryParts, 'ledger' | 'host' | 'forges' | 'branches'>;
  readonly #workspaces: Workspaces;

  constructor(parts: Pick<DeliveryParts, 'ledger' | 'host' | 'forges' | 'branches'>, workspaces: Workspaces) {
    this.#parts = parts;
    this.#workspaces = workspaces;
  }

  /** Throws, before any token is spent, if the turn could never be delivered. Returns what the model should know. */
  async checkDestination(turn: Turn, { origin }: Placement): Promise<string[]> {
    const settings = settingsOf(turn);
    if (turn.parent || turn.lifecycle.hasStarted || !delivers(settings)) return [];
    const url = isClone(turn.workspace) ? turn.workspace.git.url : origin?.url;
    if (!url) throw failure('DeliveryRefused', NO_ORIGIN);
    const { forge } = await destinationOf(this.#parts, url);
    if (settings.pr && !forge) throw noForge(url);
    return settings.outputSchema ? [] : [DELIVERY_NOTE];
  }

  async merge(turn: Turn, history: History, signal: AbortSignal): Promise<Incoming> {
    const { ledger } = this.#parts;
    const unchanged = { history, notes: [], warnings: [] };
    const { last } = history;
    if (turn.parent || turn.placement.current || !last || isAwaitingSetup(last)) return unchanged;
    const { update: withBase = false } = await requestOf(ledger, turn.id);
    if (!withBase && !(await mayHavePushed(ledger, turn.threadId))) return unchanged;
    try {
      const update = await this.#fetch(turn, withBase, signal);
      return update ? await this.#bringIn(turn, { ...history, last }, update) : unchanged;
    } catch (error) {
      if (withBase || signal.aborted) throw error;
      if (error instanceof TurnFailure && error.error.kind === 'ForgeUnavailable' && delivers(settingsOf(turn)))
        throw error;
      const warning = `Any new commits of the thread's branch are not in the files, and are merged on delivery. ${describeError(error)}`;
      return { ...unchanged, warnings: [ledger.secrets.redact(warning)] };
    }
  }

  async #fetch(turn: Turn, withBase: boolean, signal: AbortSignal): Promise<Update | undefined> {
    const { ledger, branches } = this.#parts;
    const { branch, base } = settingsOf(turn);
    const thread = await branchOf(ledger, turn, branch);
    const { url } = await destinationOf(this.#parts, thread.url);
    return branches.update(url, { thread, change: await changeUpTo(ledger, turn), base, withBase }, signal);
  }

  /** A folder is patched in place. A clone is made anew, so that its history, submodules and setup are those of the new base. */
  async #bringIn(turn: Turn, history: History & { last: Placement }, update: Update): Promise<Incoming> {
    const { head, from, conflicts, baseCommit, patch } = update;
    const files = { ...filesOf(turn), placement: history.last };
    const list = fileListOf(conflicts);
    const summary = `New commits of ${from.join(' and ')} were merged into the files${list ? `, with conflicts in ${describeFiles(list)}` : ''}.`;
    const note = [
      summary,
      list && "Resolve each conflict, and remove its markers. `ours` is your change, and `theirs` is the new commits'.",
      baseCommit && 'The workspace is a new clone: ignored files, your own commits and $HOME are not carried over.',
    ];
    const told = { notes: [note.filter(Boolean).join('\n')], warnings: [summary] };
    if (!baseCommit) {
      await this.#workspaces.apply(files, patch);
      return { history, merged: { head }, ...told };
    }
    const isReplaceable =
      !this.#workspaces.has(files) || (await this.#workspaces.isRestorable(files, await history.readCheckpoint()));
    const checkpoint = {
      turnId: turn.threadId,
      revision: turn.placement.revision,
      earlier: patch,
      own: Buffer.alloc(0),
      isMerge: true,
    };
    const anew = {
      last: { ...history.last, baseCommit, copy: 'superseded' },
      hasLostWork: history.hasLostWork || !isReplaceable,
      readCheckpoint: async () => checkpoint,
    };
    return { history: anew, merged: { head, checkpoint: patch }, ...told };
  }
}
