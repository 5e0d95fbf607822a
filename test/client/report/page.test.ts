import { afterEach } from '@jest/globals';
import { renderHtml } from '../../../client/report/html.ts';
import { launchChromium } from '../../support/browser.ts';
import {
  asked,
  BINARY_DIFF,
  call,
  complete,
  DIFF,
  eventful,
  fatal,
  filledWith,
  longTurn,
  recordOf,
  turnDiff,
} from './records.ts';

let browser, page, requests, complaints;

beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser.close());
afterEach(() => page.close());

async function open(markup, options = {}) {
  page = await browser.newPage({ viewport: { width: 1200, height: 800 }, ...options });
  [requests, complaints] = [[], []];
  await page.route('**', (route) => (requests.push(route.request().url()), route.abort()));
  page.on('console', (message) => complaints.push(message.text()));
  await page.setContent(markup);
}

const textsOf = (selector) => page.locator(selector).allTextContents();
const styleOf = (selector, name) => page.$eval(selector, (node, property) => getComputedStyle(node)[property], name);
const scrollsSideways = () => page.evaluate(() => document.documentElement.scrollWidth > innerWidth);

test('the page tells the retries apart, draws time to scale, folds outputs and colours the diff', async () => {
  await open(renderHtml(eventful));
  expect(await textsOf('.transport, .corrective, .escalation')).toEqual([
    'transport retry',
    'corrective call',
    'escalation attempt',
  ]);
  expect(await page.textContent('#step-2')).toContain('approved by on-call');

  const [first, wait, second] = await page.$$eval('#step-2 details rect', (bars) =>
    bars.map((bar) => bar.getBoundingClientRect().toJSON()),
  );
  expect(wait.left).toBeCloseTo(first.right, 0);
  expect(wait.width / second.width).toBeCloseTo(9 / 5, 1);

  const output = page.getByText('Cannot find module');
  expect(await output.isVisible()).toBe(false);
  await page.getByText('$ npm test').click();
  expect(await output.isVisible()).toBe(true);

  expect(await styleOf('.added', 'backgroundColor')).not.toBe(await styleOf('.removed', 'backgroundColor'));
  expect([requests, complaints]).toEqual([[], []]);
});

test("a Fatal's facts are on a phone's first screen, in light and in dark", async () => {
  await open(renderHtml(fatal), { viewport: { width: 390, height: 700 }, colorScheme: 'light' });
  expect(await page.innerText('#outcome')).toMatch(
    /migrate\.sh[^]*build-7[^]*applied 2 of 5[^]*src\/total\.js[^]*stale[^]*pawl resume fix-1/,
  );
  const { y, height } = await page.locator('#outcome').boundingBox();
  expect(y + height).toBeLessThan(700);
  const light = await styleOf('body', 'backgroundColor');
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await styleOf('body', 'backgroundColor')).not.toBe(light);
});

test('hostile text stays text, wherever it comes from', async () => {
  const text = `"'></pre></title></style><img src=x onerror=alert(1)><script>alert(1)</script>&lt;\u202e${'w'.repeat(300)}`;
  await open(renderHtml(filledWith(text)), { viewport: { width: 390, height: 700 } });
  await page.$$eval('details', (folds) => folds.forEach((fold) => (fold.open = true)));
  expect(await page.locator('img, script, [onerror]').count()).toBe(0);
  expect(await page.textContent('h1')).toBe(text.replace('\u202e', '\\u202e'));
  expect(await page.textContent('body')).not.toContain('\u202e');
  expect([await scrollsSideways(), requests, complaints]).toEqual([false, [], []]);
});

test('the policy would stop markup that got past the escaping', async () => {
  const markup =
    '<script>document.title="ran"</script><style>h1{display:none}</style><img src="https://report.test/x">';
  await open(renderHtml(eventful).replace('<main>', `<main>${markup}`));
  expect([await page.title(), await page.isVisible('h1'), requests]).toEqual(['fix-1: completed · pawl', true, []]);
});

test('a running turn shows its open call and how to answer its approval', async () => {
  const request = asked('c1', 'git push');
  await open(renderHtml(recordOf([call('c1', 'git push'), request], { waitingOn: 'approval', approvals: [request] })));
  expect(await page.innerText('#outcome')).toMatch(/Still running[^]*on: approval[^]*pawl approve fix-1 a1/);
  expect(await textsOf('.step .tag')).toEqual(['waiting for approval', 'approval']);
});

test('a binary file is only named, and a long diff is cut and says so', async () => {
  await open(renderHtml(recordOf([turnDiff(BINARY_DIFF + DIFF + '+more\n'.repeat(20_000)), complete()])));
  expect(await page.locator('.file summary').allInnerTexts()).toEqual(['blob.bin binary', 'src/total.js +19983 -1']);
  expect(await page.textContent('#changes > .warn')).toContain('Left out: 18 lines');
});

test('a name that git has quoted is shown as it is spelled', async () => {
  const diff = String.raw`diff --git "a/caf\303\251 1.txt" "b/caf\303\251 1.txt"`;
  await open(renderHtml(recordOf([turnDiff(`${diff}\nnew file mode 100644\n`), complete()])));
  expect(await textsOf('.file .code')).toEqual(['café 1.txt']);
});

test('2,000 steps with long outputs make a bounded page, in which the failures can be found and read', async () => {
  const markup = renderHtml(longTurn(2000, 'a line of output\n'.repeat(600)));
  expect(markup.length).toBeLessThan(10 << 20);
  await open(markup);
  expect(await page.$$eval('.step', (steps) => steps.length)).toBe(2000);
  await page.check('#notable');
  const visibleSteps = await page.$$eval('.step', (steps) =>
    steps.filter((step) => step.checkVisibility()).map(({ id }) => id),
  );
  expect(visibleSteps).toEqual(['step-500', 'step-1000', 'step-1500', 'step-2000']);
  await page.click('#step-2000 summary');
  expect(await page.innerText('#step-2000')).toMatch(/characters cut[^]*end of 2000/);
});
