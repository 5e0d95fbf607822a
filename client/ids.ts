import { randomBytes } from 'node:crypto';

/** Short enough to type, and ids of later turns sort later. */
export const newTurnId = () => `${Math.floor(Date.now() / 1000).toString(36)}-${randomBytes(5).toString('hex')}`;
