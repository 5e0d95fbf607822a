// A proxy before the model. It counts and limits every agent in the same way, whatever the agent itself reports.
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { request as post } from 'undici';
import { isEdit, readReply } from './replies.ts';

const noCounts = () => ({ steps: 0, broken: 0, refused: 0, calls: 0, edits: 0, failedEdits: 0, input: 0, output: 0 });
export type Counts = ReturnType<typeof noCounts>;

function contentsOf(workspace: string): string {
  const names = fs.readdirSync(workspace, { recursive: true, encoding: 'utf8' }).toSorted();
  const isSource = (name: string) =>
    !/^\.git\/|__pycache__/.test(name) && fs.lstatSync(path.join(workspace, name)).isFile();
  return JSON.stringify(
    names.filter(isSource).map((name) => [name, fs.readFileSync(path.join(workspace, name), 'latin1')]),
  );
}

export type Meter = Awaited<ReturnType<typeof startMeter>>;

export async function startMeter(origin: string, maxSteps: number) {
  let workspace = '';
  let counts = noCounts();
  let beforeEdit: string | undefined;

  /** An edit has had its chance once the agent asks again, or ends. */
  function judgeEdit() {
    if (beforeEdit !== undefined && beforeEdit === contentsOf(workspace)) counts.failedEdits++;
    beforeEdit = undefined;
  }

  async function forward(request: IncomingMessage, response: ServerResponse) {
    if (request.method !== 'POST') return void response.writeHead(404).end();
    const body = await buffer(request);
    judgeEdit();
    const headers = { 'content-type': 'application/json' };
    if (counts.steps + counts.refused >= maxSteps) {
      const error = { type: 'invalid_request_error', message: 'The benchmark allows no more steps.' };
      return void response.writeHead(400, headers).end(JSON.stringify({ error }));
    }
    const left = new AbortController();
    response.on('close', () => left.abort());
    const patience = { headersTimeout: 0, bodyTimeout: 0, signal: left.signal };
    const answer = await post(origin + request.url, { method: 'POST', headers, body, ...patience });
    // The whole reply is held back, so that the files are seen before any of its calls runs.
    const text = await answer.body.text();
    if (answer.statusCode === 200) count(text);
    else refusal(text);
    response.writeHead(answer.statusCode, { 'content-type': answer.headers['content-type'] }).end(text);
  }

  function refusal(text: string) {
    counts.refused++;
    console.error(`The server refused a request: ${text.slice(0, 300)}`);
  }

  function count(text: string) {
    const { calls, tokens } = readReply(text);
    counts.steps++;
    counts.calls += calls.length;
    if (!tokens) counts.broken++;
    counts.input += tokens?.input ?? 0;
    counts.output += tokens?.output ?? 0;
    if (!calls.some(isEdit)) return;
    counts.edits++;
    beforeEdit = contentsOf(workspace);
  }

  const server = createServer((request, response) => void forward(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    async measure(folder: string, work: () => Promise<unknown>): Promise<Counts> {
      [workspace, counts] = [folder, noCounts()];
      await work();
      judgeEdit();
      return counts;
    },
    close: () => server.close().closeAllConnections(),
  };
}
