import { GoogleAuth, type AuthClient } from 'google-auth-library';
import { failure } from '../../protocol/errors.ts';
import type { ApiError } from '../errors.ts';
import { cloudBody } from './body.ts';
import {
  checkedRegion,
  CREDENTIAL_TIMEOUT_MS,
  credentialFailure,
  pathSegment,
  type CloudOptions,
  type Identity,
} from './cloud.ts';

/** Vertex's name for the version of the Messages API that pawl's wire speaks. */
const VERSION = 'vertex-2023-10-16';

const SIGN_IN =
  'Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS, or give the machine a service account.';

/** Google's Application Default Credentials. */
export async function identity(options: CloudOptions): Promise<Identity> {
  const { provider, env, secrets } = options;
  const { name } = provider;
  const named = provider.region || env.CLOUD_ML_REGION || env.GOOGLE_CLOUD_LOCATION;
  const region = checkedRegion(named, name, 'CLOUD_ML_REGION');
  const auth = new GoogleAuth({
    scopes: 'https://www.googleapis.com/auth/cloud-platform',
    projectId: provider.project || env.ANTHROPIC_VERTEX_PROJECT_ID,
    clientOptions: { transporterOptions: { timeout: CREDENTIAL_TIMEOUT_MS, retryConfig: { retry: 0 } } },
  });
  return async () => {
    const granted = await headersOf(auth).catch((error: unknown) => {
      throw credentialFailure(error, options, SIGN_IN);
    });
    const token = granted.get('authorization')?.replace(/^Bearer /, '') ?? '';
    secrets.add(token);
    const project = await auth.getProjectId().catch(() => granted.get('x-goog-user-project'));
    if (!project) {
      const remedy = `Set providers.${name}.project, or: export ANTHROPIC_VERTEX_PROJECT_ID=...`;
      throw failure('EnvVar', `Provider "${name}" has no project. ${remedy}`);
    }
    const models = `/projects/${pathSegment(project)}/locations/${region}/publishers/anthropic/models`;
    return {
      baseUrl: `https://${hostOf(region)}/v1`,
      description: `Google credentials for project ${project}`,
      fingerprint: token,
      path: (model) => `${models}/${pathSegment(model)}:streamRawPredict`,
      adapt: async ({ url, headers: { 'anthropic-version': _, ...given }, body }) => ({
        url,
        headers: { accept: 'application/json', ...Object.fromEntries(granted), ...given },
        body: cloudBody(body, VERSION),
      }),
      explain: (error) => ({ ...error, advice: adviceFor(error) }),
    };
  };
}

async function headersOf(auth: GoogleAuth): Promise<Headers> {
  const client: AuthClient & { stsCredential?: Pick<AuthClient, 'transporter'> } =
    (await auth.getClient()) as AuthClient;
  // Workload identity federation exchanges its token through a client of its own, which retries and has no timeout.
  if (client.stsCredential) client.stsCredential.transporter = client.transporter;
  return client.getRequestHeaders();
}

function hostOf(region: string): string {
  if (region === 'global') return 'aiplatform.googleapis.com';
  const isMultiRegion = region === 'us' || region === 'eu';
  return isMultiRegion ? `aiplatform.${region}.rep.googleapis.com` : `${region}-aiplatform.googleapis.com`;
}

function adviceFor({ kind, details: { httpStatus } }: ApiError): string | undefined {
  if (httpStatus === 401) return `The credentials are expired or unknown. ${SIGN_IN}`;
  if (kind === 'Unauthorized')
    return 'Check that the project has the Vertex AI API enabled, and that this identity has roles/aiplatform.user.';
  if (httpStatus === 404) return "Check the model's id, and that the project has it enabled in this region.";
  return undefined;
}
