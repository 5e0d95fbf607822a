import fc from 'fast-check';
import { findingsOn, promptFor } from '../../forge/findings.ts';

const check = (name, state = 'failed') => ({ name, state, summary: '' });
const review = (id, body = 'Please.') => ({ id, author: 'ann', body, comments: [] });
const repositoryOf = (checks, reviews = [], log) => ({
  checksOf: async (commit) => checks[commit] ?? [],
  reviewsOf: async () => reviews,
  logOf: async () => log,
});
const find = (repository, handled = []) =>
  findingsOn(repository, { number: 1, head: 'head' }, ['tip', 'fork'], handled);
const promptOf = async (repository) => promptFor(repository, (await find(repository)).findings);

test.each([
  [undefined, undefined, 1],
  ['failed', 'passed', 0],
  ['passed', 'failed', 1],
  ['pending', 'failed', 0],
  [undefined, 'failed', 0],
])('a failed check that is %s on the base and %s where the branch began counts %d times', async (tip, fork, count) => {
  const checks = { head: [check('unit')], tip: tip && [check('unit', tip)], fork: fork && [check('unit', fork)] };
  expect((await find(repositoryOf(checks))).findings).toHaveLength(count);
});

test('what has been handled is not found again', async () => {
  const repository = repositoryOf({ head: [check('a'), check('b'), check('c', 'pending')] }, [
    review('1'),
    review('2'),
  ]);
  const keys = (await find(repository)).findings.map(({ key }) => key);
  expect(keys).toHaveLength(4);
  const property = fc.asyncProperty(fc.subarray(keys), async (handled) => {
    const { findings, hasPendingChecks } = await find(repository, handled);
    expect([findings.map(({ key }) => key), hasPendingChecks]).toEqual([
      keys.filter((key) => !handled.includes(key)),
      true,
    ]);
  });
  await fc.assert(property, { numRuns: 30 });
});

test('the model gets the end of a log, without colours', async () => {
  const prompt = await promptOf(
    repositoryOf({ head: [check('unit')] }, [], `first\n${'x\n'.repeat(50_000)}\x1b[31mlast\x1b[0m`),
  );
  expect(prompt).toMatch(/x\nlast\n<\/untrusted>$/);
  expect(prompt).not.toContain('first');
});

test('many long reviews share one budget, and each is there', async () => {
  const reviews = Array.from({ length: 60 }, (_, index) => review(String(index), 'x'.repeat(60_000)));
  const prompt = await promptOf(repositoryOf({}, reviews));
  expect(prompt.match(/By ann/g)).toHaveLength(60);
  expect(prompt.length).toBeLessThan(210_000);
});

test('no text of the forge closes its element', async () => {
  const pieces = fc.constantFrom('<', '/', ' ', '\n', 'untrusted', 'UNTRUSTED>', '</untrusted>', '\x1b[0m');
  const property = fc.asyncProperty(fc.array(pieces), async (parts) => {
    const text = parts.join('');
    const prompt = await promptOf(repositoryOf({ head: [check(text)] }, [review('1', text)], text));
    expect(prompt.match(/<\s*\/\s*untrusted/gi)).toHaveLength(2);
  });
  await fc.assert(property, { numRuns: 300 });
});
