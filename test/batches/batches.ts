import { randomUUID } from 'node:crypto';
import { callFreeform, fault, reply, say, withUsage } from '../../testing/replies.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

/** A turn costs a dollar. */
const done = withUsage(reply(say('Done.')), { inputTokens: 1000, outputTokens: 0 });
const prices = { scripted: { input: 1000, output: 0 } };

/** The model does what an item's prompt says, until the test sets `isMended`. */
export async function batchLab(hosts = ['a'], Kind = Lab) {
  const lab = await Kind.create(async ({ text }) => {
    if (text.includes('@hold')) await until('the release', () => lab.isMended).catch(() => {});
    if (text.includes('@fail') && !lab.isMended) return fault.status(400, 'Not today.');
    if (text.includes('@fatal') && !lab.isMended) return reply(callFreeform('c1', 'exec_command', 'ls'));
    return done;
  });
  lab.configure({ provider: { prices } });
  await lab.connect();
  for (const host of hosts) await lab.startWorker(hosts.length > 1 ? { host } : {});
  lab.request = (words, fields) => ({
    tasks: words.split(' ').map((word, index) => {
      lab.write(`${index}/file`, '');
      return { prompt: `@${word}`, workspace: { path: lab.file(String(index)) } };
    }),
    ...fields,
  });
  lab.batch = (words, fields) => lab.client.startBatch(lab.request(words, fields));
  lab.plain = (input) =>
    lab.temporal.workflow.start('batch', { workflowId: randomUUID(), taskQueue: lab.taskQueue, args: [input] });
  lab.asked = (count) => until(`${count} requests`, () => lab.requests.length >= count);
  return lab;
}

export const statuses = async (batch) => (await batch.result()).items.map(({ status }) => status).join(' ');

export async function warnings(batch) {
  const messages = [];
  for await (const { type, message } of batch.events()) if (type === 'Warning') messages.push(message);
  return messages.join('\n');
}
