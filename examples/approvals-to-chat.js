// Receives pawl's webhooks, and posts each request for approval to a chat's incoming webhook, in Slack's format.
import { createServer } from 'node:http';
import { Webhook } from 'standardwebhooks';

const { WEBHOOK_SECRET, CHAT_URL, CONSOLE_URL, HOST = '127.0.0.1', PORT = '8090' } = process.env;
if (!WEBHOOK_SECRET || !CHAT_URL || !CONSOLE_URL) throw new Error('Set WEBHOOK_SECRET, CHAT_URL and CONSOLE_URL.');
const MAX_BODY_BYTES = 16 * 1024 * 1024;
const webhook = new Webhook(WEBHOOK_SECRET);
/** An event can arrive twice, under one id. */
const posted = new Set();

/** The model wrote this text. In a code block, and escaped, it can neither mention people nor pose as a link. */
function quote(text) {
  const escaped = text.slice(0, 1000).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return `\`\`\`\n${escaped.replaceAll('`', 'ˋ')}\n\`\`\``;
}

async function post({ turnId, summary, reason }) {
  const link = `${CONSOLE_URL.replace(/\/$/, '')}/#/turns/${encodeURIComponent(turnId)}`;
  const text = `An approval is waiting: <${link}|review it>\n${quote(summary)}\n${quote(reason)}`;
  const response = await fetch(CHAT_URL, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ text, unfurl_links: false, unfurl_media: false }),
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) throw new Error(`The chat answered ${response.status}.`);
}

async function statusFor(request) {
  if (!(Number(request.headers['content-length']) <= MAX_BODY_BYTES)) return 413;
  const body = Buffer.concat(await request.toArray());
  let event;
  try {
    event = webhook.verify(body, request.headers);
  } catch {
    return 401;
  }
  const id = request.headers['webhook-id'];
  if (event.type !== 'ApprovalRequested' || event.reviewer !== 'user' || posted.has(id)) return 204;
  await post(event);
  posted.add(id);
  return 204;
}

const server = createServer((request, response) => {
  void statusFor(request)
    // pawl sends the event again, so an outage of the chat loses nothing.
    .catch((error) => (console.error(error.message), 502))
    .then((status) => response.writeHead(status).end());
});
server.listen(Number(PORT), HOST, () => console.log(`Listening on http://${HOST}:${server.address().port}`));
