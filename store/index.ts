// Tables, migrations, transactions and notifications, on SQLite and PostgreSQL. It holds no rule of the product.
export type { Change } from './backend.ts';
export { fullDiskAt, isPostgres, passwordsIn, pawlHome, storeLocation, xdgFolder } from './location.ts';
export type { Schema } from './schema.ts';
export { holdsWriteLock } from './sqlite.ts';
export { Store, type Database } from './store.ts';
