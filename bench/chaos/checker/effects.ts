// The marks that effects left, against the calls that pawl reported.
import { groupBy, ofType, type Evidence } from './evidence.ts';

/** A call's mark is its id. A hook adds its event to that, and the effect of `spawn_agent` is the sub-agent. */
function tally({ marks, events, turns }: Evidence) {
  const threads = new Map(turns.map(({ id, thread }) => [id, thread]));
  const spawns = ofType(events, 'AgentSpawned').map(({ callId }) => callId);
  const reports = ofType(events, 'ToolCallEnd').flatMap(({ turnId, callId, tool, outcome, executed }) => {
    const isCertain = outcome === 'completed';
    // The setup is one command for all, so it can name only the thread. A restored thread has it again.
    const own = { mark: tool === 'setup' ? `${threads.get(turnId)}-setup` : callId, isCertain, isPossible: executed };
    if (tool !== 'write_file') return [own];
    const before = { mark: `${callId}:PreToolUse`, isCertain: isCertain || outcome === 'blocked', isPossible: true };
    return [own, before, { ...own, mark: `${callId}:PostToolUse` }];
  });
  const [copies, calls] = [groupBy([...marks, ...spawns], (mark) => mark), groupBy(reports, ({ mark }) => mark)];
  return [...new Set([...copies.keys(), ...calls.keys()])].map((mark) => ({
    mark,
    times: copies.get(mark)?.length ?? 0,
    calls: calls.get(mark) ?? [],
  }));
}

export function* repeatedEffects(evidence: Evidence) {
  for (const { mark, times, calls } of tally(evidence)) {
    const allowed = mark.endsWith('-setup') ? Math.max(1, calls.filter(({ isPossible }) => isPossible).length) : 1;
    if (times > allowed) yield `${mark} took effect ${times} times`;
  }
}

/** A call that was stopped or lost may have left its mark or not. */
export function* untrueReports(evidence: Evidence) {
  for (const { mark, times, calls } of tally(evidence)) {
    const certain = calls.filter(({ isCertain }) => isCertain).length;
    if (times < (mark.endsWith('-setup') ? certain : Math.min(1, certain)))
      yield `${mark} is reported as done, but left no mark`;
    if (times === 0) continue;
    if (calls.length === 0) yield `${mark} took effect, and was never reported`;
    else if (!calls.some(({ isPossible }) => isPossible))
      yield `${mark} is reported as not executed, but left its mark`;
  }

  const { marks, turns, events } = evidence;
  const marked = new Set(marks);
  const approvals = ofType(events, 'ApprovalResolved').filter(({ decision }) => decision === 'approved');
  const approved = new Set(approvals.map(({ callId }) => callId));
  for (const { notes: calls, denied } of turns.filter(({ kind }) => kind === 'approval')) {
    for (const call of calls.filter((id) => marked.has(id))) {
      if (denied.includes(call) || !approved.has(call)) yield `${call} took effect without its client's approval`;
    }
  }
}
