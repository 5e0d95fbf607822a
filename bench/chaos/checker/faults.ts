// The faults that a run caused, and which of them explains a turn that ended in Fatal.

/** pawl's default. A shorter one can lapse on a machine that is merely busy. */
export const LEASE_MS = 5000;

const HOST_FAULTS = [
  'kill',
  'freeze',
  'drain',
  'delete-disk',
  'fill-disk',
  'cut-off-temporal',
  'cut-off-store',
  'restart-pgbouncer',
] as const;
export type HostFault = (typeof HOST_FAULTS)[number];
export type CrashPoint = 'crash-before-claim' | 'crash-after-claim' | 'crash-after-effect' | 'crash-after-record';
export type ServerFault = 'restart-temporal' | 'restart-postgres';
export type StreamFault = 'cut-stream' | 'slow-stream' | 'throttle-429' | 'throttle-5xx' | 'provider-down';

/** One try at a fault. It may miss, as when a turn ends before it can be aborted. */
export type Attempt = { at: number; tookPlace: boolean } & (
  | { kind: HostFault; hostId: string; isUpgrade?: boolean }
  | { kind: CrashPoint; hostId: string; pid: number; callId: string }
  | { kind: ServerFault; signal: string }
  | { kind: StreamFault; turnId: string }
  | { kind: 'lose-answer'; write: string; path: string }
  | { kind: 'abort'; turnId: string; moment: string; acknowledgedAt: number; lastSeq: number }
  | { kind: 'terminate' | 'reset'; turnId: string; moment: string; refusal?: string }
);

/** The drains of the upgrade come before the faults that were asked for, and have no number. */
export type Fault = Attempt & { number?: number; until: number };

export const isCrash = (fault: Fault): fault is Fault & { kind: CrashPoint } => fault.kind.startsWith('crash-');
const isOnHost = (fault: Fault): fault is Fault & { kind: HostFault | CrashPoint } =>
  isCrash(fault) || HOST_FAULTS.some((kind) => kind === fault.kind);

/** As much of a turn and of an event as is needed here. `evidence.ts` has the whole of each. */
type Turn = { id: string; envelope?: { type: string; error?: { message: string; lost?: Lost } | null } };
type Event = { type: string; turnId: string; at: string; callId?: string };
type Lost = { callId: string; host: string };

/**
 * The fault that explains a turn's Fatal, if any does. It must have struck the lost call's host while that call ran, and
 * be able to lose a call: a drain, a reset, an outage of Temporal or a stall shorter than the lease is not.
 */
export function causeOf(turn: Turn, { events, faults }: { events: Event[]; faults: Fault[] }): Fault | undefined {
  const { lost, message = '' } = turn.envelope?.error ?? {};
  if (!lost) return undefined;
  const own = events.filter(({ turnId, callId }) => turnId === turn.id && callId === lost.callId);
  const timeOf = (type: string) => Date.parse(own.find((event) => event.type === type)?.at ?? '');
  const [begin, end] = [timeOf('ToolCallBegin'), timeOf('ToolCallEnd')];
  const during = faults.filter(
    (fault) =>
      fault.tookPlace &&
      (isOnHost(fault) ? lost.host.includes(fault.hostId) : fault.kind === 'restart-postgres') &&
      fault.at <= end &&
      feltUntil(fault) >= begin,
  );
  const first = (...kinds: Fault['kind'][]) => during.find(({ kind }) => kinds.includes(kind));
  const stalls = during.filter(({ kind }) => STALLS.includes(kind)).sort((a, b) => lengthOf(b) - lengthOf(a));
  const isLapse = stalls.reduce((total, stall) => total + lengthOf(stall), 0) >= LEASE_MS;
  return (
    during.find((fault) => isCrash(fault) && fault.callId === lost.callId) ??
    during.find(isCrash) ??
    first('kill', 'delete-disk') ??
    // A worker that drains does not wait for the store to come back.
    (isLapse || first('drain') ? stalls[0] : undefined) ??
    (NO_ROOM.test(message) ? first('fill-disk') : undefined)
  );
}

/** These keep a worker from renewing its leases. */
const STALLS: Fault['kind'][] = ['freeze', 'cut-off-store', 'restart-pgbouncer', 'restart-postgres'];
const NO_ROOM = /ENOSPC|no space left/i;

/** TCP doubles its wait before each retransmission, so a connection can stay silent for as long again as it was cut. */
const feltUntil = ({ kind, at, until }: Fault) => (kind === 'cut-off-store' ? until + (until - at) : until);
const lengthOf = (fault: Fault) => feltUntil(fault) - fault.at;
