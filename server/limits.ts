import { KEEP_ALIVE_MS, MAX_BODY_BYTES } from '../client/http-protocol.ts';

export const defaultLimits = {
  bodyBytes: MAX_BODY_BYTES,
  streams: 256,
  keepAliveMs: KEEP_ALIVE_MS,
  /** How long a reader may take to make room for its next event. */
  slowReaderMs: 60_000,
  /** How long requests may take to finish once the server stops. */
  stopMs: 5000,
};

export type Limits = typeof defaultLimits;
