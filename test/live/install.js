import { liteLlm, llamaFiles } from './model/install.js';

/** Installs the model and its servers, unless the user has named a provider to test. */
export default async function install() {
  if (process.env.LIVE_PROVIDER) return;
  const [llama, gateway] = await Promise.all([llamaFiles('360M'), liteLlm()]);
  process.env.LIVE_INSTALLED = JSON.stringify({ llama, gateway });
}
