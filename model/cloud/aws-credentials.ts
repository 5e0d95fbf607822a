import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from '@smithy/core/config';
import { buildQueryString, HttpResponse, type HttpRequest } from '@smithy/core/protocols';
import { EnvHttpProxyAgent, request } from 'undici';
import { describeError, failure } from '../../protocol/errors.ts';
import { proxyOptions } from '../../protocol/network.ts';
import { checkedRegion, CREDENTIAL_TIMEOUT_MS, credentialFailure, type CloudOptions } from './cloud.ts';

export const AWS_SIGN_IN =
  'Run `aws sso login`, set AWS_PROFILE or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the machine a role.';

export async function awsRegion({ provider: { name, region, profile }, env }: CloudOptions): Promise<string> {
  const ofProfile = loadConfig(
    { ...NODE_REGION_CONFIG_OPTIONS, default: '' },
    { ...NODE_REGION_CONFIG_FILE_OPTIONS, profile, ignoreCache: true },
  );
  return checkedRegion(region || env.AWS_REGION || env.AWS_DEFAULT_REGION || (await ofProfile()), name, 'AWS_REGION');
}

/** AWS's default chain: variables, profiles, SSO, a web identity, the container's role and the instance's. */
export function awsCredentials(options: CloudOptions, region: string) {
  const { provider, env, secrets } = options;
  const chain = defaultProvider({
    profile: provider.profile,
    // A worker outlives a sign-in, so it reads the files again.
    ignoreCache: true,
    maxRetries: 0,
    clientConfig: { maxAttempts: 1, requestHandler: proxiedHandler(env) },
    parentClientConfig: { region },
  });
  let hasWorked = false;
  return async () => {
    try {
      const credentials = await chain();
      hasWorked = true;
      secrets.add(credentials.secretAccessKey);
      secrets.add(credentials.sessionToken);
      return credentials;
    } catch (error) {
      // The chain words a metadata service that is briefly away like a machine that has no role.
      if (hasWorked && /from any providers/.test(describeError(error)))
        throw failure('ConnectionFailed', `Could not renew the credentials of provider "${provider.name}"`);
      throw credentialFailure(error, options, AWS_SIGN_IN);
    }
  };
}

/** Carries the calls to STS and SSO. AWS's own handler ignores HTTPS_PROXY and NO_PROXY. */
function proxiedHandler(env: NodeJS.ProcessEnv) {
  const dispatcher = new EnvHttpProxyAgent(proxyOptions(env));
  return {
    async handle({ protocol, hostname, port, path, query, method, headers, body }: HttpRequest) {
      const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`);
      url.search = buildQueryString(query);
      const signal = AbortSignal.timeout(CREDENTIAL_TIMEOUT_MS);
      const answer = await request(url, { method, headers, body, dispatcher, signal });
      return { response: new HttpResponse({ ...answer, headers: answer.headers as Record<string, string> }) };
    },
  };
}
