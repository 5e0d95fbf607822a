// That the receiver heard of the end of every turn, and can tell a repeat from news.
import { isDeepStrictEqual } from 'node:util';
import { groupBy, isEnvelope, type Evidence, type Turn } from './evidence.ts';

/** The earlier release has no webhooks, and a sub-agent's events are not sent. */
export const isAnnounced = ({ envelope, isEarly, parent }: Turn) => Boolean(envelope) && !isEarly && !parent;

export function* wrongWebhooks({ turns, webhooks }: Evidence) {
  for (const { id, isVerified } of webhooks) if (!isVerified) yield `webhook ${id} has a wrong signature`;
  for (const [id, [first, ...repeats]] of groupBy(webhooks, (webhook) => webhook.id)) {
    if (repeats.some(({ event }) => !isDeepStrictEqual(event, first.event))) yield `webhook ${id} has two bodies`;
  }
  for (const [event, own] of groupBy(webhooks, ({ event: { turnId, seq } }) => `event ${seq} of ${turnId}`)) {
    if (own.some(({ id }) => id !== own[0].id)) yield `${event} came under more than one webhook-id`;
  }

  const accepted = webhooks.filter(({ isAccepted }) => isAccepted).map(({ event }) => event);
  const envelopes = groupBy(accepted.filter(isEnvelope), ({ turnId }) => turnId);
  for (const turn of turns) {
    const own = envelopes.get(turn.id);
    if (!own && isAnnounced(turn)) yield `the envelope of ${turn.id} never reached the webhook`;
    if (turn.envelope && own?.some((event) => !isDeepStrictEqual(event, turn.envelope))) {
      yield `the webhook got another envelope for ${turn.id} than its follower`;
    }
  }
}
