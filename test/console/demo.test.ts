import { Shell } from '../support/cli.ts';
import { until } from '../support/scratch.ts';
import { openTab } from './console.ts';

test('the demo has a finished turn, an approval, a Fatal and a batch, and needs no token', async () => {
  const shell = await Shell.create();
  const demo = shell.pawl(['demo', '--console'], { TMPDIR: shell.outside });
  const page = await openTab(await until('the address', () => /http:\S+/.exec(demo.stderr)?.[0]));
  await page.sees('Asks to run');
  expect(await page.region('Needs a person').locator('.status').allTextContents()).toEqual([
    'approval',
    'Fatal',
    'failed',
  ]);

  await page.link('Publish the package').click();
  expect(await page.region('Failure').textContent()).toMatch(
    /^Fatal: a call was lost.*publish: .*Look at the workspace.*pawl resume publish$/s,
  );
  const failure = await page.region('Failure').textContent();
  expect(failure).toContain('CauseIts handler crashed');
  expect(failure.match(/publish: |Look at the workspace|pawl resume/g)).toHaveLength(3);
  await page.goBack();
  await page.link('Fix the failing test').click();
  await page.sees('transport retry');
  await page.link('Changes (1)').click();
  expect(await page.locator('.added').textContent()).toContain('sort((a, b) => a - b)');
  await page.link('Batches').click();
  await page.link('Add a licence notice').click();
  await page.link('Diffs').click();
  await page.sees('This change in 3 items');
  await page.sees('+Licensed under Apache 2.0.');

  await demo.signalGroup('SIGINT').exit(0);
});
