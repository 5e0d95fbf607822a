import { randomUUID } from 'node:crypto';
import pg from 'pg';

export async function withDatabase(url: string, work: (database: pg.Client) => Promise<unknown>): Promise<void> {
  const database = new pg.Client(url);
  await database.connect();
  await work(database).finally(() => database.end());
}

/** Gives the URL of an empty database. */
export async function newPostgresStore(): Promise<string> {
  const url = new URL(process.env.BENCH_POSTGRES!);
  const name = `bench_${randomUUID().replaceAll('-', '')}`;
  await withDatabase(url.href, (database) => database.query(`create database ${name}`));
  url.pathname = name;
  return url.href;
}
