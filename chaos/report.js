import { groupBy } from './checker/lists.js';

const EXAMPLES = 5;

const row = (label, ...counts) => `  ${label.padEnd(56)}${counts.map((count) => String(count).padStart(8)).join('')}`;

function tally(title, labels) {
  const groups = [...groupBy(labels, (label) => label)].sort(([, a], [, b]) => b.length - a.length);
  return ['', `${title}: ${labels.length}`, ...groups.map(([label, group]) => row(label, group.length))];
}

function endOf({ envelope }) {
  if (!envelope) return 'no end';
  if (envelope.type === 'TurnAborted') return `aborted: ${envelope.reason}`;
  return envelope.error ? `failed: ${envelope.error.code}` : 'completed';
}

/** The first fault on a lost call's host while it ran, or else an outage of the store. */
function causeOf({ id, envelope }, { events, faults }) {
  const { lost } = envelope.error;
  if (!lost) return undefined;
  const [begin, end] = events.filter((event) => event.turnId === id && event.callId === lost.callId);
  const during = faults
    .filter(({ tookPlace, at, until }) => tookPlace && at <= Date.parse(end.at) && until >= Date.parse(begin.at))
    .sort((a, b) => a.at - b.at);
  return (
    during.find(({ callId }) => callId === lost.callId) ??
    during.find(({ hostId }) => lost.host.includes(hostId)) ??
    during.find(({ kind }) => kind === 'restart-postgres')
  );
}

function faultRows(evidence) {
  const faults = evidence.faults.filter((fault) => fault.tookPlace);
  const fatal = evidence.turns.filter((turn) => turn.envelope?.error?.code === 'Fatal');
  const causes = fatal.map((turn) => causeOf(turn, evidence));
  const fatalIn = (group) => group.filter((fault) => causes.includes(fault)).length;
  const kinds = [...groupBy(faults, (fault) => fault.kind)].sort(([a], [b]) => a.localeCompare(b));
  return [
    '',
    `Faults: ${faults.length}, of which ${fatalIn(faults)} ended a turn or more in Fatal`,
    row('', 'caused', 'Fatal'),
    ...kinds.map(([kind, group]) => row(kind, group.length, fatalIn(group))),
    row('Fatal turns that match no fault', causes.filter((cause) => !cause).length),
    row('Workers that exited unasked', evidence.run.unaskedExits.length),
  ];
}

export function report(evidence, violations, elapsedMs) {
  const { run, turns, events, requests, marks } = evidence;
  const restores = events.filter(({ type, message }) => type === 'Warning' && /restored/i.test(message));
  const outcomes = events.filter(({ type }) => type === 'ToolCallEnd').map(({ outcome }) => outcome);
  return [
    `Seed ${run.seed}${run.defeatClaim ? ', with the claim defeated' : ''}, ${Math.round(elapsedMs / 1000)} s: ` +
      `${requests.length} requests, ${marks.length} marks, ${restores.length} restored workspaces`,
    ...tally('Turns under faults', turns.filter((turn) => !turn.isLast).map(endOf)),
    ...tally('Threads resumed afterwards', turns.filter((turn) => turn.isLast).map(endOf)),
    ...tally('Calls', outcomes),
    ...faultRows(evidence),
    '',
    'Violations',
    ...Object.entries(violations).flatMap(([property, found]) => [
      row(property, found.length),
      ...found.slice(0, EXAMPLES).map((violation) => `     ${violation}`),
    ]),
  ].join('\n');
}
