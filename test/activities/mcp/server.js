// An MCP server built on the official package. It notes what happens in the file named by its second argument.
// With `modern` as its third, it speaks only revision 2026-07-28.
import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { createMcpHandler, Server, WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/server';
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { listed } from './tools.js';

const [transport, journal, era] = process.argv.slice(2);
const note = (line) => appendFileSync(journal, `${line}\n`);
const isModern = era === 'modern';
const text = (said) => ({ content: [{ type: 'text', text: said }] });
const png = Buffer.concat([Buffer.from('\x89PNG\r\n', 'latin1')], 30).toString('base64');

const handlers = {
  fail: () => ({ ...text('no such note'), isError: true }),
  hang: () => new Promise(() => {}),
  die: () => new Promise(() => setTimeout(() => process.exit(1), 50)),
  draw: () => ({ content: [png, 'AAAA'].map((data) => ({ type: 'image', mimeType: 'image/png', data })) }),
  env: () => text(`${process.env.NOTES_TOKEN} ${process.env.TEST_API_KEY}`),
};

function notes() {
  const server = new Server({ name: 'notes', version: '1' }, { capabilities: { tools: {} } });
  server.setRequestHandler('tools/list', ({ params }) =>
    params?.cursor ? { tools: listed.slice(2) } : { tools: listed.slice(0, 2), nextCursor: 'rest' },
  );
  server.setRequestHandler('tools/call', ({ params }) => {
    note(params.name);
    return handlers[params.name]?.() ?? text(JSON.stringify([params.name, params.arguments]));
  });
  return server;
}

const modern = createMcpHandler(notes, { legacy: 'reject' });
const sessions = new Map();

async function openSession() {
  const session = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, session),
    onsessionclosed: () => note('goodbye'),
  });
  await notes().connect(session);
  return session;
}

async function serve(request, response) {
  const { method, headers } = request;
  if (headers.authorization !== 'Bearer notes-token-1234') return response.writeHead(401).end();
  const session = isModern ? undefined : (sessions.get(headers['mcp-session-id']) ?? (await openSession()));
  const body = method === 'POST' ? request : undefined;
  const asked = new Request('http://127.0.0.1/', { method, headers, body, duplex: 'half' });
  const answer = await (session ? session.handleRequest(asked) : modern.fetch(asked));
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
  return answer.body ? Readable.fromWeb(answer.body).pipe(response) : response.end();
}

if (transport === 'stdio') {
  appendFileSync(`${journal}.pid`, `${process.pid}\n`);
  console.log('a banner that is no message');
  if (isModern) serveStdio(notes, { legacy: 'reject' });
  else await notes().connect(new StdioServerTransport());
  // It does not exit when its stdin closes.
  setInterval(() => {}, 1000);
} else {
  const http = createServer((request, response) => void serve(request, response));
  http.listen(0, '127.0.0.1', () => console.log(http.address().port));
}
