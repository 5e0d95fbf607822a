import { fatalTurns } from './checker/ends.ts';
import { groupBy, hasSucceeded, ofType, type Evidence, type Turn } from './checker/evidence.ts';
import type { Fault } from './checker/faults.ts';

const EXAMPLES = 5;

const row = (label: string, ...counts: (number | string)[]) =>
  `  ${label.padEnd(56)}${counts.map((count) => String(count).padStart(8)).join('')}`;

export function report(evidence: Evidence, violations: Record<string, string[]>, elapsedMs: number): string {
  const { run, turns, events, requests, marks } = evidence;
  const restores = ofType(events, 'Warning').filter(({ message }) => /restored/i.test(message));
  const outcomes = ofType(events, 'ToolCallEnd').map(({ outcome }) => outcome);
  return [
    `Seed ${run.seed}${run.defeatClaim ? ', with the claim defeated' : ''}, ${Math.round(elapsedMs / 1000)} s: ` +
      `${requests.length} requests, ${marks.length} marks, ${evidence.commits.length} commits, ${restores.length} restored workspaces`,
    ...tally('Turns under faults', turns.filter((turn) => !turn.isLast).map(endOf)),
    ...tally('Threads resumed afterwards', turns.filter((turn) => turn.isLast).map(endOf)),
    ...tally('Calls', outcomes),
    ...workloadRows(evidence),
    ...faultRows(evidence),
    '',
    'Violations',
    ...Object.entries(violations).flatMap(([property, found]) => [
      row(property, found.length),
      ...found.slice(0, EXAMPLES).map((violation) => `     ${violation}`),
    ]),
  ].join('\n');
}

function tally(title: string, labels: string[]): string[] {
  const groups = [...groupBy(labels, (label) => label)].sort(([, a], [, b]) => b.length - a.length);
  return ['', `${title}: ${labels.length}`, ...groups.map(([label, group]) => row(label, group.length))];
}

function workloadRows({ threads, turns, events, watches, batches, pulls, webhooks }: Evidence): string[] {
  const [ends, decisions] = [ofType(events, 'ToolCallEnd'), ofType(events, 'ApprovalResolved')];
  const setUp = new Set(ends.filter(({ tool }) => tool === 'setup').map(({ turnId }) => turnId));
  const firstTurns = [...groupBy(turns, (turn) => turn.thread).values()].map(([first]) => first);
  const cached = firstTurns.filter((turn) => turn.kind === 'service' && hasSucceeded(turn) && !setUp.has(turn.id));
  const kindOf = ({ kind, parent, startedBy }: Turn) =>
    parent ? 'run by a sub-agent' : startedBy ? `started by a ${startedBy}` : kind;
  return [
    ...tally(
      'Calls, by tool',
      ends.map(({ tool }) => tool),
    ),
    ...tally(
      'Threads, by kind',
      threads.map(({ kind }) => kind),
    ),
    ...tally('Turns under faults, by kind', turns.filter((turn) => !turn.isLast).map(kindOf)),
    ...tally(
      'Approvals',
      decisions.map(({ decision }) => decision),
    ),
    ...tally(
      'Watches',
      watches.map(({ cause, status }) => `${cause}, then ${status}`),
    ),
    '',
    'Also',
    row('Turns that began before the upgrade ended', turns.filter(({ isEarly }) => isEarly).length),
    row('Environments that came from the setup cache', cached.length),
    row('Batches', batches.length),
    row('Pull requests', pulls.length),
    row('Webhooks', new Set(webhooks.map(({ id }) => id)).size),
    row('Requests that carried them', webhooks.length),
  ];
}

function endOf({ envelope }: Turn): string {
  if (!envelope) return 'no end';
  if (envelope.type === 'TurnAborted') return `aborted: ${envelope.reason}`;
  return envelope.error ? `failed: ${envelope.error.code}` : 'completed';
}

function faultRows(evidence: Evidence): string[] {
  const faults = evidence.faults.filter((fault) => fault.tookPlace);
  const causes = fatalTurns(evidence).map(({ cause }) => cause);
  const fatalIn = (group: Fault[]) => group.filter((fault) => causes.includes(fault)).length;
  const kinds = [...groupBy(faults, (fault) => fault.kind)].sort(([a], [b]) => a.localeCompare(b));
  return [
    '',
    `Faults: ${faults.length}, of which ${fatalIn(faults)} ended a turn or more in Fatal`,
    row('', 'caused', 'Fatal'),
    ...kinds.map(([kind, group]) => row(kind, group.length, fatalIn(group))),
    row('Workers that exited unasked', evidence.run.unaskedExits.length),
  ];
}
