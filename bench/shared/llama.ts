// A llama-server on loopback with a small real model, for the task benchmark and the live tests.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import os from 'node:os';
import { until } from './async.ts';
import { freePort } from './programs.ts';

/** What `test/live/model/install.js` has installed. */
export interface LlamaFiles {
  server: string;
  weights: string;
  /** Without one, the chat template in the weights is used. */
  template?: string;
  /** A library of faster CPU kernels, to load in place of the server's. */
  kernels?: string;
}

/** The name that requests give the model. */
export const MODEL = 'local';
/** The most that SmolLM2 was trained on. */
export const WINDOW = 8192;

const isUp = (url: string) =>
  fetch(url).then(
    ({ ok }) => ok,
    () => false,
  );

/** Starts a server and waits until `healthUrl` answers. Gives the function that kills it. */
export async function serve(program: string, args: string[], healthUrl: string, env: NodeJS.ProcessEnv, nice?: number) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  if (nice && child.pid) os.setPriority(child.pid, nice);
  const exited = once(child, 'exit');
  const kill = () => (child.kill('SIGKILL'), exited);
  let tail = '';
  child.stderr.on('data', (text) => (tail = (tail + text).slice(-4000)));
  const isReady = () => {
    if (child.exitCode !== null || child.signalCode) throw new Error(`${program} ended:\n${tail}`);
    return isUp(healthUrl);
  };
  await until(program, isReady, { everyMs: 100, limitMs: 300_000 }).catch(async (error) => {
    await kill();
    throw error;
  });
  return kill;
}

export async function startLlama(files: LlamaFiles, maxOutputTokens: number) {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const settings = {
    model: files.weights,
    ...(files.template && { 'chat-template-file': files.template }),
    alias: MODEL,
    host: '127.0.0.1',
    port,
    'ctx-size': WINDOW,
    predict: maxOutputTokens,
    temp: 0,
    parallel: 1,
    // Threads spin while they wait for each other, so one core is left to the agent.
    threads: Math.max(1, os.availableParallelism() - 1),
    // It notices that a client has left only between batches.
    'batch-size': 256,
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const env = { PATH: process.env.PATH, LD_PRELOAD: files.kernels };
  // At the lowest priority, so that it cannot starve a worker of its heartbeats.
  const launch = () => serve(files.server, [...args, '--offline', '--no-ui'], `${origin}/health`, env, 19);
  let kill = await launch();
  return {
    origin,
    kill: () => kill(),
    startAgain: async () => void (kill = await launch()),
  };
}
