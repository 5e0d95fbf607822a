import { batchLab } from '../batches/batches.ts';
import { ConsoleLab } from './console.ts';

test('a failed batch comes first, shows its failures by cause, and is retried', async () => {
  const lab = await batchLab(['a'], ConsoleLab);
  await (await lab.client.startBatch({ id: 'wave/1', ...lab.request('ok fail fail') })).result();
  const page = await lab.open('/turns');
  await page.region('Needs a person').getByRole('link').click();
  await page.sees('BadRequest: 2 items');
  expect(new URL(page.url()).hash).toBe('#/batches/wave%2F1');

  lab.isMended = true;
  await page.button('Retry').click();
  await page.button('Retry items').click();
  await page.sees('3 completed');
  await page.link('Fleet').click();
  await page.link('By model').click();
  expect(await page.getByRole('row', { name: 'scripted' }).textContent()).toContain('$3.00');
});
