import { createPrivateKey, sign } from 'node:crypto';
import { z } from 'zod';
import { failure } from '../protocol/errors.ts';
import { Api, type Connection } from './api.ts';
import { ignoring } from './errors.ts';
import type { Location } from './location.ts';
import type { IssuedToken } from './tokens.ts';

/** Leaves a long push the time to finish. */
const EXPIRY_MARGIN_MS = 10 * 60_000;

interface App {
  id: string | number;
  privateKey: string;
  keyVariable: string;
}

/** Many stores of secrets keep a PEM file on one line. */
export const pemOf = (value: string): string => value.replaceAll('\\n', '\n').trim();

function jwtOf({ id, privateKey, keyVariable }: App): string {
  const now = Math.floor(Date.now() / 1000);
  // GitHub allows ten minutes, and its clock may differ from ours.
  const claims = { iat: now - 60, exp: now + 8 * 60, iss: id };
  const signed = [{ alg: 'RS256', typ: 'JWT' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  try {
    return `${signed}.${sign('sha256', Buffer.from(signed), createPrivateKey(pemOf(privateKey))).toString('base64url')}`;
  } catch {
    throw failure('EnvVar', `${keyVariable} must hold the GitHub App's private key, as the text of its PEM file.`);
  }
}

/** A token that is good for this one repository. */
export async function installationToken(
  connection: Connection,
  app: App,
  { apiUrl, path }: Location,
  signal: AbortSignal,
): Promise<IssuedToken> {
  const jwt = jwtOf(app);
  const api = new Api(connection, { url: apiUrl, token: { get: async () => jwt, forget: () => false }, signal });
  const installation = await api.get(`/repos/${path}/installation`, z.object({ id: z.number() })).catch(ignoring(404));
  if (!installation) throw failure('DeliveryRefused', `Install the GitHub App ${app.id} on ${path}.`);
  const { token, expires_at } = await api.post(
    `/app/installations/${installation.id}/access_tokens`,
    { repositories: path.split('/').slice(1) },
    z.object({ token: z.string(), expires_at: z.string() }),
  );
  return { value: token, keepForMs: Date.parse(expires_at) - Date.now() - EXPIRY_MARGIN_MS };
}
