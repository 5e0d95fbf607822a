/** The slow tests of whole deployments. `npm test` leaves them to `npm run test:system`, unless a pattern names them. */
const SYSTEM =
  '**/test/{fleet,environments,deploy,examples,forge,delivery,batches,console,outbox,cli/action}/**/*.test.ts';
const hasPattern = process.argv.slice(2).some((argument) => !argument.startsWith('-'));

export default {
  roots: ['<rootDir>/test'],
  testMatch: process.env.TEST_SUITE === 'system' ? [SYSTEM] : ['**/*.test.ts', ...(hasPattern ? [] : [`!${SYSTEM}`])],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  globalSetup: '<rootDir>/test/support/start-servers.js',
  globalTeardown: '<rootDir>/test/support/stop-servers.js',
  setupFiles: ['<rootDir>/test/support/seed.ts'],
  testTimeout: 90_000,
  // Tests often wait on servers, so one more than two cores keeps them busy.
  maxWorkers: 3,
  // Jest never frees a file's ES modules, and collecting around them soon costs more than a new process.
  workerIdleMemoryLimit: '700MB',
};
