import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import {
  audienceOf,
  claimMessages,
  giveUpUnclaimed,
  recordSendFailure,
  recordSent,
  releaseMessage,
  type Ledger,
  type Message,
  type Subscription,
} from '../../ledger/index.ts';
import { describeError } from '../../protocol/errors.ts';
import type { Host } from '../../protocol/hosts.ts';
import type { Log } from '../../protocol/operations.ts';
import { TRACE } from '../../protocol/webhooks.ts';
import type { Receivers } from './receivers.ts';
import type { Transport } from './transport.ts';
import { webhookTransport } from './webhook.ts';

const POLL_MS = 500;
const SENDS_AT_ONCE = 8;
const TIMEOUT_MS = 15_000;
/** Longer than an attempt, so it needs no renewal. */
const LEASE_MS = TIMEOUT_MS + 5000;
const LAST_TRY_MS = 2000;

interface SenderParts {
  ledger: Ledger;
  temporal: Client;
  host: Host;
  log: Log;
  receivers: Receivers;
  env: NodeJS.ProcessEnv;
}

/** Works off the outbox beside a worker's turns, with a loop for each receiver so that a slow one holds up no other. */
export class OutboxSender {
  readonly #parts: SenderParts;
  readonly #routes: { subscription: Subscription; transport: Transport }[] = [];
  readonly #stopping = new AbortController();
  readonly #cutOff = new AbortController();
  #loops: Promise<void>[] = [];

  constructor(parts: SenderParts) {
    this.#parts = parts;
  }

  async start(): Promise<void> {
    const { ledger, temporal, host, receivers, env } = this.#parts;
    const { webhooks, collector } = receivers;
    for (const webhook of webhooks) this.#add('webhook', webhook.url, webhook.events, webhookTransport(webhook, env));
    if (collector) {
      const { traceTransport } = await import('./traces.ts');
      // No other client starts the workflows of local mode.
      const transport = await traceTransport(collector, ledger, host.isAlone ? undefined : temporal);
      this.#add('traces', collector.url, [TRACE], transport);
    }
    const subscriptions = this.#routes.map(({ subscription }) => subscription);
    await ledger.subscriptions.register(host.taskQueue, subscriptions);
    this.#loops = this.#routes.map(({ subscription, transport }) => this.#serve(subscription.receiver, transport));
  }

  /** Gives what is due a brief try, since no other worker may come soon. The rest stays in the store. */
  async close(): Promise<void> {
    this.#stopping.abort();
    const timer = setTimeout(() => this.#cutOff.abort(), LAST_TRY_MS);
    await Promise.all(this.#loops);
    clearTimeout(timer);
    await Promise.all(this.#routes.map(({ transport }) => transport.close()));
  }

  async giveUpUnclaimed(): Promise<void> {
    const { ledger, log } = this.#parts;
    const known = this.#routes.map(({ subscription }) => subscription.receiver);
    for (const message of await giveUpUnclaimed(ledger, known))
      log.error({ ...logFields(message), error: 'no worker has its receiver' }, 'message given up');
  }

  #add(kind: string, url: string, types: readonly string[], transport: Transport): void {
    // Another queue's workers may have the same URL with another secret.
    const name = JSON.stringify([kind, audienceOf(this.#parts.host.taskQueue), url]);
    const receiver = createHash('sha256').update(name).digest('hex');
    this.#routes.push({ subscription: { receiver, host: new URL(url).host, types }, transport });
  }

  async #serve(receiver: string, transport: Transport): Promise<void> {
    const { ledger, log } = this.#parts;
    const { signal: stopping } = this.#stopping;
    const sending = new Set<Promise<unknown>>();
    while (!this.#cutOff.signal.aborted) {
      const isLast = stopping.aborted;
      const limit = SENDS_AT_ONCE - sending.size;
      const claimed = await claimMessages(ledger, receiver, { limit, leaseMs: LEASE_MS }).catch((error: unknown) => {
        log.debug({ error: describeError(error) }, 'the outbox could not be read');
        return [];
      });
      for (const message of claimed) {
        const attempt: Promise<unknown> = this.#attempt(message, transport)
          .catch((error: unknown) => log.warn({ error: describeError(error) }, 'an attempt could not be recorded'))
          .finally(() => sending.delete(attempt));
        sending.add(attempt);
      }
      if (sending.size === SENDS_AT_ONCE) await Promise.race(sending);
      else if (claimed.length === limit) continue;
      else if (isLast) break;
      else await sleep(POLL_MS, undefined, { signal: stopping }).catch(() => {});
    }
    await Promise.all(sending);
  }

  async #attempt(message: Message, transport: Transport): Promise<void> {
    const { ledger, log } = this.#parts;
    try {
      await withinTimeout((signal) => transport.send(message, signal), this.#cutOff.signal);
    } catch (thrown) {
      if (this.#cutOff.signal.aborted) return releaseMessage(ledger, message);
      const fields = { ...logFields(message), error: describeError(thrown) };
      if (await recordSendFailure(ledger, message, fields.error)) log.error(fields, 'message given up');
      else log.warn(fields, 'message not taken; it will be sent again');
      return;
    }
    await recordSent(ledger, message);
  }
}

const logFields = ({ id, host, type, turnId, batchId, attempts }: Omit<Message, 'body'>) => ({
  id,
  receiver: host,
  type,
  turnId,
  batchId,
  attempts,
});

/** Ends on time even if `work` ignores its signal, as OpenTelemetry's exporters do. */
async function withinTimeout(work: (signal: AbortSignal) => Promise<void>, cutOff: AbortSignal): Promise<void> {
  cutOff.throwIfAborted();
  const deadline = new AbortController();
  const expire = () => deadline.abort(new Error(`no answer within ${TIMEOUT_MS / 1000} s`));
  const timer = setTimeout(expire, TIMEOUT_MS);
  const signal = AbortSignal.any([deadline.signal, cutOff]);
  try {
    await new Promise<void>((resolve, reject) => {
      signal.onabort = () => reject(signal.reason);
      work(signal).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    signal.onabort = null;
  }
}
