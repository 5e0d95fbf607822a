import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import pg from 'pg';

const db = new pg.Pool({ host: '127.0.0.1', user: 'postgres' });
await db.query('create table orders (amount int)');

async function answer(request) {
  if (request.method !== 'POST') return readFile('page.html');
  const amount = new URLSearchParams(await text(request)).get('amount');
  const { rows } = await db.query('insert into orders values ($1) returning amount', [amount]);
  return `<output>${rows[0].amount}</output>`;
}

createServer((request, response) => {
  void answer(request).then((page) => response.setHeader('content-type', 'text/html').end(page));
}).listen(3000, '127.0.0.1', () => console.log('listening'));
