// The faults that a run caused, and which of them explains a turn that ended in Fatal.

const HOST_FAULTS = ['kill', 'freeze', 'drain', 'delete-disk'] as const;
export type HostFault = (typeof HOST_FAULTS)[number];
export type CrashPoint = 'crash-before-claim' | 'crash-after-claim' | 'crash-after-effect' | 'crash-after-record';
export type ServerFault = 'restart-temporal' | 'restart-postgres';
export type StreamFault = 'cut-stream' | 'slow-stream' | 'throttle-429' | 'throttle-5xx' | 'provider-down';

/** One try at a fault. It may miss, as when a turn ends before it can be aborted. */
export type Attempt = { at: number; tookPlace: boolean } & (
  | { kind: HostFault; hostId: string }
  | { kind: CrashPoint; hostId: string; pid: number; callId: string }
  | { kind: ServerFault; signal: string }
  | { kind: StreamFault; turnId: string }
  | { kind: 'abort'; turnId: string; moment: string; acknowledgedAt: number; lastSeq: number }
  | { kind: 'terminate' | 'reset'; turnId: string; moment: string; refusal?: string }
);

export type Fault = Attempt & { number: number; until: number };

export const isCrash = (fault: Fault): fault is Fault & { kind: CrashPoint } => fault.kind.startsWith('crash-');
export const isOnHost = (fault: Fault): fault is Fault & { kind: HostFault | CrashPoint } =>
  isCrash(fault) || HOST_FAULTS.some((kind) => kind === fault.kind);

/** As much of a turn and of an event as is needed here. `evidence.ts` has the whole of each. */
type Turn = { id: string; envelope?: { type: string; error?: { lost?: { callId: string; host: string } } | null } };
type Event = { type: string; turnId: string; at: string; callId?: string };

/** The crash in a turn's lost call, or the first fault on its host while it ran, or else an outage of the store. */
export function causeOf({ id, envelope }: Turn, { events, faults }: { events: Event[]; faults: Fault[] }) {
  const lost = envelope?.error?.lost;
  if (!lost) return undefined;
  const timeOf = (type: string) =>
    Date.parse(
      events.find((event) => event.type === type && event.turnId === id && event.callId === lost.callId)?.at ?? '',
    );
  const [begin, end] = [timeOf('ToolCallBegin'), timeOf('ToolCallEnd')];
  const during = faults.filter(({ tookPlace, at, until }) => tookPlace && at <= end && until >= begin);
  return (
    during.find((fault) => isCrash(fault) && fault.callId === lost.callId) ??
    during.find((fault) => isOnHost(fault) && lost.host.includes(fault.hostId)) ??
    during.find(({ kind }) => kind === 'restart-postgres')
  );
}
