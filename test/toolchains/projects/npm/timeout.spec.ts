import assert from 'node:assert/strict';
import { timeout } from './timeout.ts';

assert.equal(timeout(), 42_000);
