// The scripted model of pawl/testing parses and keeps each request, which would be part of every figure.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { responseStream } from './responses.js';

const MARK = /bench-turn-(\d+)\./;
const MARK_LENGTH = 32;

/** One Responses endpoint for all contenders. It knows a turn by a mark in its prompt, and counts its requests. */
export async function startModel() {
  const turns = new Map();
  let lastId = 0;

  async function answer(request, response) {
    const arrivedAt = performance.now();
    const chunks = [];
    let id;
    let seam = '';
    request.on('data', (chunk) => {
      chunks.push(chunk);
      if (id) return;
      const text = seam + chunk.toString('latin1');
      id = MARK.exec(text)?.[1];
      seam = text.slice(-MARK_LENGTH);
    });
    await once(request, 'end');
    const turn = turns.get(id);
    if (!turn) return void response.writeHead(404).end();
    const step = turn.arrivals.push(arrivedAt);
    const call = await turn.script(step, chunks);
    if (!call) turns.delete(id);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(responseStream(`${id}_${step}`, call));
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** `script(step, bodyChunks)` gives the arguments of a command, or nothing to end the turn. Steps count from 1. */
    expectTurn(script) {
      const id = String(++lastId);
      const turn = { prompt: `Do the work of bench-turn-${id}.`, script, arrivals: [] };
      turns.set(id, turn);
      return turn;
    },
  };
}
