import { execFileSync } from 'node:child_process';
import { exec, fault, partial, patch, pause, reply, say } from '../../testing/index.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';
import { ConsoleLab } from './console.ts';

test('a turn streams, is steered, outlasts a restart of the server, and is aborted and resumed', async () => {
  const lab = await ConsoleLab.start([
    reply(exec('c1', 'echo waiting-$((6*7)); until [ -e go ]; do sleep 0.05; done')),
    reply(say('Said while away.'), exec('c2', LONG_COMMAND)),
    reply(say('Picked up again.')),
  ]);
  await lab.begin({ id: 'ci/42' });
  const page = await lab.open('/turns/ci%2F42');
  await page.sees('waiting-42');
  await page.locator('summary').click();
  await page.getByLabel('Message to the model').fill('Mind the docs.');
  await page.button('Steer').click();
  await page.sees('Sent.');

  await lab.server.close();
  await page.sees('The server cannot be reached');
  lab.write('go', '');
  await until('the next command', () => lab.lines('marks'));
  await lab.serve({ port: Number(new URL(lab.server.url).port) });
  await page.sees('started-up');
  await page.getByRole('alert').waitFor({ state: 'detached' });
  expect(await page.locator('.message pre').allTextContents()).toEqual([
    'Do the task.',
    'Mind the docs.',
    'Said while away.',
  ]);
  expect(await page.locator('details[open]').textContent()).toContain('waiting-42');

  await page.button('Abort').click();
  await page.button('Abort turn').click();
  await page.button('Resume').click();
  await page.button('Resume thread').click();
  await page.sees('Picked up again.');
  await page.region('Thread').getByRole('listitem').nth(1).waitFor();
});

test('the keyboard alone opens a turn and denies its call, and Enter in the reason decides nothing', async () => {
  const lab = await ConsoleLab.start([reply(exec('c1', 'touch mark')), reply(say('Left alone.'))]);
  const turn = await lab.begin({ approval: 'always' });
  const page = await lab.open('/turns');
  const tabTo = async (target) => {
    await target.waitFor();
    await until(
      'the focus',
      () => page.keyboard.press('Tab').then(() => target.evaluate((node) => node.matches(':focus'))),
      10_000,
    );
  };
  await tabTo(page.button('New turn'));
  await page.keyboard.press('Enter');
  await page.getByLabel('Prompt').and(page.locator(':focus')).waitFor();
  await page.keyboard.press('Escape');
  await page.button('New turn').and(page.locator(':focus')).waitFor();
  await tabTo(page.region('Needs a person').getByRole('link'));
  await page.keyboard.press('Enter');
  await tabTo(page.getByLabel('Your reason'));
  await page.keyboard.type('Not now.\n');
  await tabTo(page.button('Deny'));
  await page.keyboard.press('Enter');
  await page.sees('Left alone.');
  expect((await turn.ended).all('ApprovalResolved')).toMatchObject([{ decision: 'denied', reason: 'Not now.\n' }]);
  expect(lab.read('mark')).toBeUndefined();
});

test('hostile text stays text, and long text fits a phone', async () => {
  const hostile = `"><img src=x onerror=alert(1)><script>alert(1)</script><a href=javascript:alert(1)>\u202e${'w'.repeat(300)}`;
  const lab = await ConsoleLab.start([
    reply(say(hostile), patch('c1', '*** Add File: <img src=x>.txt', `+${hostile}`)),
    reply(exec('c2', 'cat ./*.txt')),
    fault.status(400, hostile),
  ]);
  await lab.run({ id: 'odd', prompt: hostile, labels: { note: '<img src=x>' } });
  const page = await lab.open('/turns', { viewport: { width: 360, height: 700 } });
  const screens = {
    '/turns?q=odd': '.list',
    '/turns/odd': '.conversation',
    '/turns/odd?tab=timeline': '.waterfall',
    '/turns/odd?tab=changes': '.file',
  };
  for (const [route, selector] of Object.entries(screens)) {
    await page.goto(`${lab.server.url}/#${route}`);
    expect(await page.locator(selector).textContent()).toContain('<img src=x onerror=alert(1)>');
    expect(await page.locator('main').textContent()).not.toContain('\u202e');
    expect(await page.locator('main :is(img, script, [href^=javascript], [style])').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  }
});

test('a finished turn is delivered, and a refusal stays in the dialog', async () => {
  const lab = await ConsoleLab.start([reply(patch('c1', '*** Add File: new.txt', '+new')), reply(say('Done.'))]);
  lab.commit();
  const remote = `${lab.outside}/remote.git`;
  lab.git('clone', '--quiet', '--bare', '.', remote);
  await lab.run({ id: 'work', workspace: { git: { url: `file://${remote}` } } });
  const page = await lab.open('/turns/work');
  await page.button('Deliver').click();
  await page.getByLabel('Open a pull request').uncheck();
  await page.getByLabel('Branch').fill('HEAD');
  await page.button('Push').click();
  await page.getByRole('dialog').getByText('must be the name of a branch').waitFor();
  await page.getByLabel('Branch').fill('from-console');
  await page.button('Push').click();
  await page.sees(' on from-console');
  expect(execFileSync('git', ['-C', remote, 'show', 'from-console:new.txt'], { encoding: 'utf8' })).toBe('new\n');
});

test('a message shows while it is being written, and the turn links to Temporal', async () => {
  const lab = await ConsoleLab.start([
    reply(partial(say('Half a thought, with enough words to be sent at once')), pause(60_000)),
  ]);
  await lab.serve({ temporalUi: 'http://127.0.0.1:1/workflows/' });
  const turn = await lab.begin({ id: 'ci/7' });
  const page = await lab.open('/turns/ci%2F7');
  await page.sees('Half a thought');
  expect(turn.all('AgentMessage')).toEqual([]);
  expect(await page.link('Temporal').getAttribute('href')).toBe('http://127.0.0.1:1/workflows/ci%2F7');
});

test('an unknown turn or batch has a link back to its list', async () => {
  const lab = await ConsoleLab.idle();
  for (const section of ['turns', 'batches']) {
    const page = await lab.open(`/${section}/typo`);
    await page
      .getByRole('alert')
      .getByRole('link', { name: `All ${section}` })
      .click();
    await page.sees(`No ${section} yet.`);
    expect(new URL(page.url()).hash).toBe(`#/${section}`);
  }
});
