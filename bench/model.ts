// The model, and the turn that most rows have it ask for.
// The scripted model of pawl/testing parses and keeps each request, which would be part of every figure.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { gaps } from './report.ts';
import { mountNamespace } from './shared/proc.ts';

type Listener<Result = unknown> = (step: number, body: Buffer[]) => Result | Promise<Result>;
/** Gives the command of a step, or nothing to end the turn. Steps count from 1. */
export type Script = Listener<string | undefined>;

export interface ExpectedTurn {
  prompt: string;
  /** When each of its requests came. */
  arrivals: number[];
}

export interface Model {
  url: string;
  expectTurn(script: Script): ExpectedTurn;
}

const MARK = /bench-turn-(\d+)\./g;
const MARK_LENGTH = 32;

/** One Responses endpoint for all contenders. It knows a turn by the first mark in its request that is of an open turn. */
export async function startModel(): Promise<Model> {
  const turns = new Map<string, ExpectedTurn & { script: Script }>();
  let lastId = 0;

  async function answer(request: IncomingMessage, response: ServerResponse) {
    const arrivedAt = performance.now();
    const chunks: Buffer[] = [];
    let id = '';
    let seam = '';
    request.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      if (id) return;
      const text = seam + chunk.toString('latin1');
      id = Array.from(text.matchAll(MARK), ([, marked = '']) => marked).find((marked) => turns.has(marked)) ?? '';
      seam = text.slice(-MARK_LENGTH);
    });
    await once(request, 'end');
    const turn = turns.get(id);
    if (!turn) return void response.writeHead(404).end();
    const step = turn.arrivals.push(arrivedAt);
    const cmd = await turn.script(step, chunks);
    if (!cmd) turns.delete(id);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(responseStream(`${id}_${step}`, cmd));
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    expectTurn(script) {
      const id = String(++lastId);
      const turn = { prompt: `Do the work of bench-turn-${id}.`, script, arrivals: [] };
      turns.set(id, turn);
      return turn;
    },
  };
}

/** A whole streamed response: one call of `exec_command`, or without a command the turn's last message. */
function responseStream(id: string, cmd: string | undefined): string {
  const call = { call_id: `call_${id}`, name: 'exec_command', arguments: JSON.stringify({ cmd }) };
  const message = { role: 'assistant', content: [{ type: 'output_text', text: 'Done.', annotations: [] }] };
  const item = cmd
    ? { type: 'function_call', id: `fc_${id}`, ...call, status: 'completed' }
    : { type: 'message', id: `msg_${id}`, ...message, status: 'completed' };
  const usage = { input_tokens: 100, output_tokens: 10, total_tokens: 110 };
  return [
    { type: 'response.created', response: { id: `resp_${id}`, status: 'in_progress' } },
    { type: 'response.output_item.added', output_index: 0, item },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { id: `resp_${id}`, status: 'completed', output: [item], usage } },
  ]
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join('');
}

/** A turn whose every step appends its number to a file. The first appends its mount namespace, to prove the sandbox. */
export function appendingTurn(model: Model, workspace: string, steps: number, onRequest?: Listener) {
  const { prompt, arrivals } = model.expectTurn(async (step, body) => {
    await onRequest?.(step, body);
    return step > steps ? undefined : `${step === 1 ? 'readlink /proc/self/ns/mnt' : `echo ${step}`} >> steps.txt`;
  });

  /** Checks the work, and gives the milliseconds of each step: from its model request to the next one. */
  function finish(): number[] {
    const file = path.join(workspace, 'steps.txt');
    const [namespace = '', ...numbers] = fs.readFileSync(file, 'utf8').trimEnd().split('\n');
    fs.rmSync(file);
    assert.match(namespace, /^mnt:/);
    assert.notEqual(namespace, mountNamespace('self'), 'The commands ran outside a sandbox.');
    const expected = Array.from({ length: steps - 1 }, (_, index) => String(index + 2));
    assert.deepEqual(numbers, expected, 'Each step must append its line once.');
    assert.equal(arrivals.length, steps + 1, 'Each step must ask the model once.');
    return gaps(arrivals);
  }

  return { prompt, workspace, arrivals, finish };
}
