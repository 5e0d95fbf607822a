// Sends what the ledger's outbox holds: webhooks, and turns' traces.
export { readReceivers, type Receivers } from './receivers.ts';
export { OutboxSender } from './sender.ts';
