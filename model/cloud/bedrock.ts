import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import type { ErrorKind } from '../../protocol/errors.ts';
import { headerOf } from '../errors.ts';
import { AWS_SIGN_IN, awsCredentials, awsRegion } from './aws-credentials.ts';
import { cloudBody } from './body.ts';
import { pathSegment, type CloudAccess, type CloudOptions, type Identity } from './cloud.ts';
import { framesOfEventStream } from './event-stream.ts';

/** Bedrock's name for the version of the Messages API that pawl's wire speaks. */
const VERSION = 'bedrock-2023-05-31';

type Headers = Record<string, string>;
type Authorize = (url: URL, headers: Headers, body: string) => Promise<Headers>;

export async function identity(options: CloudOptions): Promise<Identity> {
  const region = await awsRegion(options);
  const apiKey = options.provider.profile ? undefined : options.env.AWS_BEARER_TOKEN_BEDROCK?.trim();
  if (apiKey) {
    const authorize: Authorize = async (_, headers) => ({ ...headers, authorization: `Bearer ${apiKey}` });
    return async () => ({ ...access(region, authorize), description: 'a Bedrock API key', fingerprint: apiKey });
  }
  const current = awsCredentials(options, region);
  return async () => {
    const credentials = await current();
    const signer = new SignatureV4({ service: 'bedrock', region, credentials, sha256: Sha256 });
    const authorize: Authorize = async ({ protocol, host, hostname, pathname: path, searchParams }, headers, body) => {
      const query = Object.fromEntries(searchParams);
      const request = { method: 'POST', protocol, hostname, path, query, headers: { ...headers, host }, body };
      return (await signer.sign(request)).headers;
    };
    return { ...access(region, authorize), description: 'AWS credentials', fingerprint: credentials.accessKeyId };
  };
}

function access(region: string, authorize: Authorize): Omit<CloudAccess, 'description' | 'fingerprint'> {
  return {
    baseUrl: `https://bedrock-runtime.${region}.amazonaws.com`,
    path: (model) => `/model/${pathSegment(model)}/invoke-with-response-stream`,
    async adapt({ url, headers: { 'anthropic-version': _, ...given }, body: messages }) {
      const { stream, ...body } = cloudBody(messages, VERSION);
      // Bedrock reads the names of betas from the body.
      body.anthropic_beta ??= given['anthropic-beta']?.split(',').map((beta) => beta.trim());
      const plain = { 'content-type': 'application/json', accept: 'application/json', ...given };
      const headers = await authorize(new URL(url), plain, JSON.stringify(body));
      return { url, headers, body, decode: framesOfEventStream };
    },
    explain,
  };
}

/** Exceptions whose status would mislead, or whose remedy is AWS's own. The first row that matches counts. */
const exceptions: [name: RegExp, ErrorKind, advice?: string][] = [
  [/^InvalidSignature/, 'Unauthorized', "Check the secret access key, and the machine's clock."],
  [/^(ExpiredToken|UnrecognizedClient)/, 'Unauthorized', `The credentials are expired or unknown. ${AWS_SIGN_IN}`],
  // It comes with a 400, but passes like any throttling.
  [/^ServiceQuotaExceeded/, 'UnexpectedStatus'],
];

const adviceByKind: Partial<Record<ErrorKind, string>> = {
  Unauthorized:
    'Check that the credentials are current and may call bedrock:InvokeModelWithResponseStream, and that the account has access to this model in this region.',
  InvalidRequest:
    "Check the model's id and the region. Most models need the id of an inference profile, such as us.anthropic.claude-...",
};

const explain: CloudAccess['explain'] = (error, headers) => {
  const name = headerOf(headers, 'x-amzn-errortype') ?? '';
  const [, kind = error.kind, advice] = exceptions.find(([pattern]) => pattern.test(name)) ?? [];
  const requestId = headerOf(headers, 'x-amzn-requestid') ?? error.details.requestId;
  return { ...error, kind, advice: advice ?? adviceByKind[kind], details: { ...error.details, requestId } };
};
