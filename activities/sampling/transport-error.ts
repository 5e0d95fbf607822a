export type ResponseHeaders = Record<string, string | string[] | undefined>;

export const headerOf = (headers: ResponseHeaders | undefined, name: string): string | undefined =>
  [headers?.[name]].flat()[0];

/** What the socket saw. */
export type TransportError =
  | { type: 'connect'; cause: string }
  | { type: 'noHeaders'; waitedMs: number }
  | { type: 'status'; status: number; headers: ResponseHeaders; body: string; refusesUpgrade?: true }
  | { type: 'idle'; waitedMs: number }
  | { type: 'reset'; cause: string }
  /** The bytes came, but are not a whole response. `problem` is uncut, so that a key in it can be redacted. */
  | { type: 'unreadable'; problem: string }
  /** The provider reported an error inside a successful response. */
  | { type: 'reported'; body: unknown };

export class TransportFailure extends Error {
  override name = 'TransportFailure';
  readonly error: TransportError;

  constructor(error: TransportError) {
    super(error.type);
    this.error = error;
  }
}

export const unreadable = (problem: string) => new TransportFailure({ type: 'unreadable', problem });
export const reported = (body: unknown) => new TransportFailure({ type: 'reported', body });
