import { formatDuration, parseDuration } from '../../protocol/duration.ts';
import { failure } from '../../protocol/errors.ts';
import { addUsage, formatCost } from '../../protocol/events.ts';
import { runtimeNote } from '../../protocol/items.ts';
import type { TokenReport } from '../../protocol/sampling.ts';
import type { TurnTransaction } from '../ledger.ts';
import { activeMsOf, type Turn } from '../turn.ts';

const DEFAULT_MAX_STEPS = 500;
const DEFAULT_TIMEOUT_MS = 2 * 3_600_000;
/** The model is warned when this share of a budget is left, or less than two average steps would use. */
const WARNING_SHARE = 0.2;

const ESTIMATE_WARNING = 'The provider reports no usage, so the budget goes by an estimate, with nothing cached.';

const timeLimitOf = ({ lifecycle }: Turn) => parseDuration(lifecycle.settings?.timeout ?? '') ?? DEFAULT_TIMEOUT_MS;

export const timeLeftOf = (turn: Turn, now: number) => timeLimitOf(turn) - activeMsOf(turn, now);

/** Sub-agents draw on the steps, tokens and cost of their root turn. */
function budgetsOf(turn: Turn, root: Turn, steps: number, now: number) {
  const { inputTokens, cachedInputTokens, outputTokens, costUsd = 0 } = root.sampling.usage;
  const { maxSteps = DEFAULT_MAX_STEPS, tokenBudget = Infinity, maxCost = Infinity } = root.lifecycle.settings ?? {};
  const tokens = inputTokens - cachedInputTokens + outputTokens;
  return [
    { budget: 'steps', flag: '--max-steps', used: steps, limit: maxSteps, show: (count: number) => `${count} step(s)` },
    {
      budget: 'tokens',
      flag: '--token-budget',
      used: tokens,
      limit: tokenBudget,
      show: (count: number) => `${count} tokens`,
    },
    { budget: 'cost', flag: '--max-cost', used: costUsd, limit: maxCost, show: formatCost },
    { budget: 'time', flag: '--timeout', used: activeMsOf(turn, now), limit: timeLimitOf(turn), show: formatDuration },
  ] as const;
}

/**
 * The one place where budgets are checked: before each request. A sub-agent's step counts from here, under the root's
 * lock, so that those which run side by side cannot all take the last one.
 */
export async function spendStep(tx: TurnTransaction, step: number): Promise<void> {
  const rootTx = await tx.root();
  const { turn: root } = rootTx;
  if (rootTx !== tx && step > tx.turn.sampling.step.number) rootTx.edit('sampling').agentSteps++;
  const steps = root.sampling.agentSteps + (rootTx === tx ? step : root.sampling.step.number) - 1;
  const { maxCost = Infinity } = root.lifecycle.settings ?? {};
  if ((root.options.maxCost ?? 0) > maxCost)
    rootTx.warnOnce(`--max-cost is lowered to ${formatCost(maxCost)}, the most that [worker] max_cost allows.`);
  for (const { budget, flag, used, limit, show } of budgetsOf(tx.turn, root, steps, tx.now)) {
    const left = limit - used;
    if (left <= 0) {
      const message = `The turn has used its budget of ${show(limit)} (${flag}). Its work is kept: resume it to go on.`;
      throw failure('SessionBudgetExceeded', message, { budget });
    }
    const isNear = steps > 0 && limit < Infinity && (left <= limit * WARNING_SHARE || left < (2 * used) / steps);
    if (isNear && tx.warnOnce(`The turn's ${budget} budget (${flag}) is nearly used up.`)) {
      const advice = 'Finish what matters most, leave the workspace in a working state, and give your final report.';
      const note = `<budget_warning>\nThis turn's budget is nearly spent: ${show(left)} left. ${advice}\n</budget_warning>`;
      tx.edit('sampling').budgetNote = note;
      tx.append(runtimeNote(note));
    }
  }
}

/** Charges a request to its turn, and a sub-agent's also to the root turn. */
export async function recordTokens(tx: TurnTransaction, { basis, usage: last, ...report }: TokenReport): Promise<void> {
  if (basis !== 'refusal') {
    const root = await tx.root();
    if (basis === 'estimate') root.warnOnce(ESTIMATE_WARNING);
    for (const each of new Set([tx, root])) each.edit('sampling').usage = addUsage(each.turn.sampling.usage, last);
  }
  tx.emit({
    type: 'TokenCount',
    usage: tx.turn.sampling.usage,
    last,
    ...report,
    ...(basis === 'refusal' && { refused: true }),
  });
}
