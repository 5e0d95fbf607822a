import { ApiLab, TOKEN } from '../server/api.ts';
import { launchChromium } from '../support/browser.ts';
import { afterTest } from '../support/scratch.ts';

let browser;
beforeAll(async () => (browser = await launchChromium()));
afterAll(() => browser.close());

/** A tab that fails its test on an uncaught error, a violation of the policy, or a request to another origin. */
export async function openTab(url, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(20_000);
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && problems.push(message.text()));
  page.on(
    'request',
    (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()),
  );
  afterTest(async () => {
    await page.close();
    if (problems.length > 0) throw new Error(problems.join('\n'));
  });
  await page.goto(url);
  return Object.assign(page, {
    button: (name) => page.getByRole('button', { name, exact: true }),
    link: (name) => page.getByRole('link', { name }).first(),
    region: (name) => page.getByRole('region', { name }),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    buttons: () => page.locator('main').getByRole('button').allTextContents(),
  });
}

export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

/** A real server and worker, with tabs that are signed in to it. */
export class ConsoleLab extends ApiLab {
  async open(route, { token = TOKEN, ...options } = {}) {
    const page = await openTab(`${this.server.url}/#${route}`, options);
    await signIn(page, token);
    await page.button('Sign out').waitFor();
    return page;
  }

  token(name, ...roles) {
    return this.remote.tokens.create({ name, roles });
  }
}
