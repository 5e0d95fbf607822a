import { exec, reply, say } from '../../testing/index.ts';
import { TOKEN } from '../server/api.ts';
import { ConsoleLab, openTab, signIn } from './console.ts';

test('a token signs in, stays out of URLs, cookies and logs, and signs out when it is revoked', async () => {
  const lab = await ConsoleLab.idle();
  const token = await lab.token('reader', 'viewer');
  const page = await openTab(`${lab.server.url}/#/batches`);
  const urls = [];
  page.on('request', (request) => urls.push(request.url()));
  await signIn(page, 'not-the-token');
  await page.sees('That token is wrong');
  await signIn(page, token);
  await page.sees('No batches yet');
  await page.reload();
  await page.link('Turns').click();
  await page.sees('No turns yet');
  expect(JSON.stringify([urls, page.url(), lab.logged])).not.toContain(token);
  expect([await page.context().cookies(), await page.evaluate('localStorage.length')]).toEqual([[], 0]);

  await lab.remote.tokens.revoke('reader');
  await page.sees('That token is wrong');
  await signIn(page, TOKEN);
  await page.button('Sign out').click();
  await page.sees('Sign in to pawl');
  expect(await page.evaluate('sessionStorage.length')).toBe(0);
});

test('the page forbids inline code and framing', async () => {
  const lab = await ConsoleLab.idle();
  const policy = (await fetch(lab.server.url)).headers.get('content-security-policy');
  expect(policy).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
  expect(policy).not.toMatch(/unsafe|\*/);
});

test('each role is offered its own controls, and someone other than the submitter approves', async () => {
  const script = [];
  const lab = await ConsoleLab.start((request) => script[request.index], {
    worker: { max_sandbox: 'danger-full-access' },
  });
  script.push(reply(exec('c1', `echo x > ${lab.outside}/mark`)), reply(say('All written.')));
  const author = await lab.open('/turns', { token: await lab.token('author', 'submitter', 'approver') });
  await author.button('New turn').click();
  await author.getByLabel('Prompt').fill('Leave a mark.');
  await author.getByLabel('Repository or folder').fill(lab.workspace);
  await author.getByLabel('Approval').selectOption('on-failure');
  await author.button('Start').click();
  await author.sees('You started this turn');
  expect(await author.buttons()).toEqual(['Abort', 'Steer']);

  const viewer = await lab.open('/turns', { token: await lab.token('reader', 'viewer') });
  await viewer.sees('Needs a person');
  expect(await viewer.buttons()).toEqual([]);
  await viewer.region('Needs a person').getByRole('link').click();
  await viewer.sees('Waiting for someone with the approver role');
  expect(await viewer.buttons()).toEqual([]);

  const reviewer = await lab.open(new URL(author.url()).hash.slice(1), {
    token: await lab.token('reviewer', 'approver'),
  });
  await reviewer.sees('The sandbox denied this call');
  expect(await reviewer.buttons()).toEqual(['Deny', 'Approve']);
  await reviewer.region('Approval a1').getByText('Read-only file system').waitFor();
  expect(await reviewer.region('Approval a1').textContent()).toContain(`echo x > ${lab.outside}/mark`);
  await reviewer.button('Approve').click();
  await viewer.sees('approved by reviewer');
  await viewer.sees('escalation attempt');
  await viewer.sees('All written.');
  expect(lab.read(`${lab.outside}/mark`)).toBe('x\n');
});

test('past its rate limit a tab says so, stays signed in and slows down', async () => {
  const lab = await ConsoleLab.idle({ limits: { requestsPerMinute: 1 } });
  const page = await lab.open('/batches', { token: await lab.token('reader', 'viewer') });
  await page.getByRole('alert').getByText('Trying again').waitFor();
  const urls = [];
  page.on('request', (request) => urls.push(request.url()));
  await page.waitForTimeout(3000);
  expect(urls.filter((url) => url.includes('/v1/')).length).toBeLessThanOrEqual(2);
  expect(await page.button('Sign out').isVisible()).toBe(true);
});
