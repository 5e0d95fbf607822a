import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({
  executablePath: execSync('command -v chromium', { encoding: 'utf8' }).trim(),
  args: ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'],
});
try {
  const page = await browser.newPage();
  await page.goto('http://localhost:3000');
  await page.getByRole('button').click();
  assert.equal(await page.locator('output').textContent(), '42');
} finally {
  await browser.close();
}
