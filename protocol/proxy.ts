/** The options of undici's `EnvHttpProxyAgent`, which would otherwise read the process's variables and not these. */
export function proxyOptions(env: Record<string, string | undefined>) {
  const variable = (name: string) => env[name] ?? env[name.toUpperCase()] ?? '';
  return { httpProxy: variable('http_proxy'), httpsProxy: variable('https_proxy'), noProxy: variable('no_proxy') };
}
