import { chromium } from 'playwright-core';
import { findChromium } from './packages.js';

export async function launchChromium() {
  const { executablePath, env } = await findChromium();
  return chromium.launch({ executablePath, env: { ...process.env, ...env } });
}
