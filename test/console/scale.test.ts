import { exec, reply, say } from '../../testing/index.ts';
import { ConsoleLab } from './console.ts';

const MOST_ELEMENTS = 5000;

const elementsOf = (page) => page.locator('*').count();

/** Running this many would take many minutes, so the rows of one real turn are copied in the store. */
async function labWithTurn() {
  const lab = await ConsoleLab.start([reply(say('Looking.'), exec('c1', 'seq 200')), reply(say('The end.'))]);
  await lab.run({ id: 'real' });
  const { db } = lab.gateway.ledger;
  const insert = async (table, rows) => {
    for (let at = 0; at < rows.length; at += 500)
      await db
        .insertInto(table)
        .values(rows.slice(at, at + 500))
        .execute();
  };
  return { lab, db, insert };
}

test('5,000 turns are shown a page at a time, and a filter is kept in the URL', async () => {
  const { lab, db, insert } = await labWithTurn();
  const row = await db.selectFrom('turns').selectAll().executeTakeFirstOrThrow();
  const ids = Array.from({ length: 5000 }, (_, index) => `copy-${index}`);
  await insert(
    'threads',
    ids.map((id) => ({ id, uid: id, turns: 1 })),
  );
  await insert(
    'turns',
    ids.map((id, index) => ({ ...row, id, thread_id: id, created_at: row.created_at - 1 - index })),
  );

  const page = await lab.open('/turns');
  await page.link('Older').click();
  await page.sees('copy-98 ');
  expect(await page.getByRole('listitem').count()).toBe(50);
  expect(await elementsOf(page)).toBeLessThan(MOST_ELEMENTS);
  await page.getByLabel('Filter').fill('copy-4999');
  await page.keyboard.press('Enter');
  await page.sees('copy-4999 ');
  await page.reload();
  await page.sees('copy-4999 ');
  expect([await page.getByRole('listitem').count(), await page.getByLabel('Filter').inputValue()]).toEqual([
    1,
    'copy-4999',
  ]);
});

test('a turn of 2,000 steps opens at its end, and any step has a link', async () => {
  const { lab, db, insert } = await labWithTurn();
  const rows = await db.selectFrom('events').selectAll().orderBy('seq').execute();
  const [from, to] = ['AgentMessage', 'ToolCallEnd'].map((type) => rows.findIndex((row) => row.type === type));
  const steps = Array.from({ length: 1999 }, () => rows.slice(from, to + 1)).flat();
  await db.deleteFrom('events').execute();
  await insert(
    'events',
    [...rows.slice(0, from), ...steps, ...rows.slice(to + 1)].map((row, index) => ({ ...row, seq: index + 1 })),
  );

  const page = await lab.open('/turns/real');
  await page.sees('1901–2000 of 2,000 steps');
  await page.sees('The end.');
  expect(await elementsOf(page)).toBeLessThan(MOST_ELEMENTS);
  await page.goto(`${lab.server.url}/#/turns/real?tab=timeline&step=1234`);
  await page.locator('#step-1234').waitFor();
  await page.button('First').click();
  await page.locator('#step-1').waitFor();
  expect(await elementsOf(page)).toBeLessThan(MOST_ELEMENTS);
});
