import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { temporal } from '@temporalio/proto';

const folder = fileURLToPath(new URL('../fixtures/histories/', import.meta.url));
const { History } = temporal.api.history.v1;

/** With RECORD_HISTORIES set to a version, saves a finished workflow's history as a fixture of that version. */
export async function keepHistory(name, workflow) {
  const version = process.env.RECORD_HISTORIES;
  if (!version) return;
  await workflow.result().catch(() => {});
  const history = History.fromObject(await workflow.fetchHistory());
  fs.writeFileSync(`${folder}${version}-${name}.binpb`, History.encode(history).finish());
}

export const recordedHistories = () =>
  fs.readdirSync(folder).map((name) => ({ workflowId: name, history: History.decode(fs.readFileSync(folder + name)) }));
