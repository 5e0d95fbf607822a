import { randomUUID } from 'node:crypto';
import { appendFile, mkdtemp, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { renderHtml } from '../../client/report/html.ts';
import { exitCodeOfEnvelope, isEnvelope } from '../../protocol/events.ts';
import type { Session } from '../session.ts';
import { jsonLine } from '../view/json-view.ts';
import { plainText } from '../view/plain-text.ts';
import type { Job } from './inputs.ts';

/** So that it fits in an environment variable, which Linux limits to 128 KiB. */
const MESSAGE_CHARACTERS = 30_000;

export async function writeOutputs({ gateway, view }: Session, id: string, job: Job): Promise<void> {
  const record = await gateway.record(id);
  const envelope = record.events.findLast(isEnvelope);
  const completed = envelope?.type === 'TurnComplete' ? envelope : undefined;
  const message = plainText(completed?.lastAgentMessage ?? '');
  await setOutputs(job, {
    'turn-id': id,
    status: record.turn.status,
    'exit-code': envelope ? String(exitCodeOfEnvelope(envelope)) : '',
    'error-code': record.turn.error?.code ?? '',
    'final-message': message.slice(0, MESSAGE_CHARACTERS),
    'structured-output': completed?.output === undefined ? '' : jsonLine(completed.output).trimEnd(),
  });

  const folder = await mkdtemp(path.join(job.RUNNER_TEMP, 'pawl-'));
  async function save(name: string, content: string | Uint8Array): Promise<string> {
    await writeFile(path.join(folder, name), content);
    return path.join(folder, name);
  }
  const { bytes, truncated, stale } = await gateway.diff(id, {});
  // Part of a patch would apply cleanly, and pass for the whole.
  if (truncated) view.notice('The change is over 32 MiB, so there is no patch file. Take it from the workspace.');
  else if (stale) view.notice('The patch is the last one known. The files may have changed since it was taken.');
  await setOutputs(job, {
    'final-message-file': await save('final-message.txt', message),
    'patch-file': truncated || bytes.length === 0 ? '' : await save('changes.patch', bytes),
    'report-file': await save('report.html', renderHtml(record)),
  });
}

/** No value can guess the delimiter, so none can end early and set another output. */
function setOutputs({ GITHUB_OUTPUT }: Job, outputs: Record<string, string>): Promise<void> {
  const delimiter = randomUUID();
  const entries = Object.entries(outputs).map(([name, value]) => `${name}<<${delimiter}\n${value}\n${delimiter}\n`);
  return appendFile(GITHUB_OUTPUT, entries.join(''));
}
