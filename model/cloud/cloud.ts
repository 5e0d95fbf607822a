import type { ProviderConfig } from '../../protocol/config.ts';
import { describeError, failure } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import type { ApiError, ResponseHeaders } from '../errors.ts';
import type { ModelRequest } from '../http.ts';

export interface CloudOptions {
  provider: ProviderConfig & { name: string };
  env: NodeJS.ProcessEnv;
  /** Gets every credential before it is used. */
  secrets: Secrets;
}

/** A cloud's way to Claude, under the credentials of one moment. */
export interface CloudAccess {
  /** For a provider with no `base_url`. */
  baseUrl: string;
  /** Says whose credentials these are, and holds no secret. */
  description: string;
  /** Differs once the credentials do. */
  fingerprint: string;
  path(model: string): string;
  /** Turns a request of the Messages API into the cloud's own. */
  adapt(request: Request): Promise<Request & Pick<ModelRequest, 'decode'>>;
  /** Adds what only this cloud's names and headers tell. */
  explain(error: ApiError, headers: ResponseHeaders | undefined): ApiError;
}

type Request = Pick<ModelRequest, 'url' | 'headers' | 'body'>;

/** The vendor's library keeps the credentials, and renews them before they expire. */
export type Identity = () => Promise<CloudAccess>;

export const CREDENTIAL_TIMEOUT_MS = 30_000;

/** Escapes a name as Anthropic's SDKs do, which leave the `:` and `@` of a model's version. */
export const pathSegment = (name: string) => encodeURIComponent(name).replace(/%3A|%40/g, decodeURIComponent);

/** The region becomes part of a host's name, so nothing else may pass for one. */
export function checkedRegion(region: string | undefined, provider: string, variable: string): string {
  if (region && /^[a-z][a-z\d-]*$/.test(region)) return region;
  const problem = region ? `"${region}" is not the name of a region` : `Provider "${provider}" has no region`;
  throw failure('EnvVar', `${problem}. Set providers.${provider}.region, or: export ${variable}=...`);
}

interface LibraryError {
  response?: { status?: number };
  $metadata?: { httpStatusCode?: number };
}

const NETWORK_FAULT =
  /\b(ECONN\w+|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH)\b|timed? ?out|hang up|other side closed|proxy (response|connection)|certificate/i;

/** A token service that is down is worth a transport retry. One that refuses is not. */
export function credentialFailure(error: unknown, { provider, secrets }: CloudOptions, remedy: string) {
  const { response, $metadata } = error as LibraryError;
  const status = response?.status ?? $metadata?.httpStatusCode;
  // The parser's message quotes the file, which holds a key.
  const cause = secrets
    .redact(describeError(error))
    .replace(/Unexpected token[^]*is not valid JSON/, 'it is not valid JSON')
    .replace(/[.\s]+$/, '');
  const message = `Could not get the credentials of provider "${provider.name}": ${cause}`;
  const isTransient = status ? status >= 500 || status === 429 : NETWORK_FAULT.test(cause);
  return isTransient ? failure('ConnectionFailed', message) : failure('RefreshTokenFailed', `${message}. ${remedy}`);
}
