import { clusterFromEnv } from '../../protocol/cluster.ts';

const bytes = (text) => new TextEncoder().encode(text);

function readFile(path) {
  if (path === '/missing') throw new Error('ENOENT');
  return bytes(`from ${path}`);
}

test.each([
  [{}, { address: '127.0.0.1:7233', namespace: 'default', tls: false }],
  [
    { TEMPORAL_ADDRESS: 'a:1', TEMPORAL_NAMESPACE: 'n' },
    { address: 'a:1', namespace: 'n', tls: false },
  ],
  [{ TEMPORAL_API_KEY: 'k' }, { apiKey: 'k', tls: expect.any(Object) }],
  [
    { TEMPORAL_API_KEY: 'k', TEMPORAL_TLS: 'false' },
    { apiKey: 'k', tls: false },
  ],
  [
    { TEMPORAL_API_KEY: '', TEMPORAL_TLS: '' },
    { apiKey: undefined, tls: false },
  ],
  [{ TEMPORAL_TLS: 'TRUE' }, { tls: expect.any(Object) }],
  [{ TEMPORAL_TLS_SERVER_NAME: 's' }, { tls: { serverNameOverride: 's' } }],
  [{ TEMPORAL_TLS_SERVER_CA_CERT_PATH: '/ca' }, { tls: { serverRootCACertificate: bytes('from /ca') } }],
  [
    { TEMPORAL_TLS_CLIENT_CERT_PATH: '/crt', TEMPORAL_TLS_CLIENT_KEY_DATA: 'key' },
    { tls: { clientCertPair: { crt: bytes('from /crt'), key: bytes('key') } } },
  ],
  [{ TEMPORAL_GRPC_META_X_TEAM: 'a' }, { metadata: { 'x-team': 'a' } }],
])('%j is read', (env, cluster) => {
  expect(clusterFromEnv(env, readFile)).toMatchObject(cluster);
});

test.each([
  { TEMPORAL_TLS: 'maybe' },
  { TEMPORAL_TLS_DISABLE_HOST_VERIFICATION: 'true' },
  { TEMPORAL_TLS_SERVER_CA_CERT_PATH: '/missing' },
  { TEMPORAL_TLS_SERVER_CA_CERT_PATH: '/ca', TEMPORAL_TLS_SERVER_CA_CERT_DATA: 'ca' },
  { TEMPORAL_TLS_CLIENT_CERT_DATA: 'crt' },
])('%j is refused by name', (env) => {
  expect(() => clusterFromEnv(env, readFile)).toThrow(Object.keys(env)[0].replace(/_DATA$/, ''));
});
