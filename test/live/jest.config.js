import base from '../../jest.config.js';

export default {
  ...base,
  rootDir: '../..',
  testMatch: ['**/*.live.ts'],
  globalSetup: '<rootDir>/test/live/install.js',
  globalTeardown: undefined,
  // A CPU takes its time over a prompt.
  testTimeout: 900_000,
  maxWorkers: 1,
  verbose: true,
};
