import { ConsoleLab } from './console.ts';

const dayOf = (daysAgo) => new Date(Date.now() - daysAgo * 86_400_000).toISOString().slice(0, 10);

test('the fleet has its hosts, spend by team and model, and for an admin the webhooks that were given up', async () => {
  const lab = await ConsoleLab.start([]);
  const { db } = lab.gateway.ledger;
  const spend = [1, 2, 20].flatMap((daysAgo) => [
    { day: dayOf(daysAgo), team: 'payments', model: 'large', nanodollars: 2e9, tokens: 1000, turns: 2 },
    { day: dayOf(daysAgo), team: 'search', model: 'large', nanodollars: 1e9, tokens: 500, turns: 1 },
    { day: dayOf(daysAgo), team: 'search', model: 'local', nanodollars: null, tokens: 100, turns: 1 },
  ]);
  await db.insertInto('spend').values(spend).execute();
  const webhook = {
    id: 'w1',
    receiver: 'r',
    host: 'hooks.example.com',
    type: 'TurnComplete',
    turn_id: 't1',
    body: '{}',
  };
  await db
    .insertInto('outbox')
    .values({ ...webhook, attempts: 9, given_up_at: Date.now(), error: 'It answered 500.' })
    .execute();

  const page = await lab.open('/fleet');
  const cellsOf = async (name) => {
    await page.getByRole('row', { name }).waitFor();
    return (await page.getByRole('row', { name }).getByRole('cell').allTextContents()).map((text) => text.trim());
  };
  await page.sees(/0 of \d+ slots in use/);
  await page.sees('hooks.example.com: It answered 500.');
  expect(await cellsOf('payments')).toEqual(['payments', '6', '3K', '$6.00']);
  expect(await page.locator('.chart rect').count()).toBe(6);
  await page.link('By model').click();
  expect(await cellsOf('local')).toEqual(['local', '3', '300', 'no prices']);
  await page.link('7 days').click();
  await page.sees('$6.00 in all');

  const viewer = await lab.open('/fleet', { token: await lab.token('reader', 'viewer') });
  await viewer.sees('$9.00 in all');
  expect(await viewer.region('Webhooks given up').count()).toBe(0);
});
