// In local mode, a run goes to a `pawl dev` that is set up as it is. It then loads no worker, store or Temporal SDK.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { getTurn, newTurnId, type Gateway } from '../client/gateway.ts';
import { HttpGateway } from '../client/http.ts';
import { loopbackTransport, type Transport } from '../client/transports.ts';
import { UsageError } from '../protocol/errors.ts';
import type { TurnSummary } from '../protocol/operations.ts';
import { optionsOf, type Start } from '../protocol/request.ts';
import { pawlCommand } from '../protocol/text.ts';
import { isLocalQueue } from '../protocol/workflow.ts';
import { findOffer, fingerprintOfSetup } from '../workers/local/dev-offer.ts';
import { isDevRunning } from '../workers/local/dev-server.ts';
import { checkFolder, type TurnFlags } from './request.ts';
import { isLocalMode, using, viewFor, withSession, type Session } from './session.ts';
import { secrets, stopSignal, warn } from './terminal.ts';

/** It may have been suspended with Ctrl-Z. */
const ANSWER_MS = 5000;
const GONE_POLL_MS = 500;

/** Gives the exit code of `follow`, or undefined if the run has to keep its own worker. */
export async function handOverToDev(
  flags: TurnFlags,
  start: Start,
  env: NodeJS.ProcessEnv,
  follow: (session: Session, start: Start) => Promise<number>,
): Promise<number | undefined> {
  // An id may be that of a turn which a killed command left open. Images may be more than the API takes.
  const isPlain = !flags.id && !flags.detach && !flags.taskQueue && !start.request.images?.length;
  const gateway = isPlain && isLocalMode(env) && (await devWithRoom(env, flags.config));
  if (!gateway) return undefined;

  const id = newTurnId();
  const exitCode = await using({ gateway, view: viewFor(flags, env), local: undefined }, async (session) => {
    await refuseAsLocalMode(flags, start, env);
    return Promise.race([follow(session, { ...start, id }), stoppedWithoutDev(gateway, id)]);
  });
  return exitCode ?? withSession(flags, (session) => abortInStore(session, id), env);
}

/** Otherwise the turn would go on when `pawl dev` is next started. */
async function abortInStore({ gateway, view }: Session, id: string): Promise<number> {
  await gateway.abort(id);
  view.notice(
    (await getTurn(gateway, id)).status === 'running'
      ? `Turn ${id} will not go on. It ends as aborted when pawl dev runs again.`
      : `Turn ${id} has ended. To see how: ${pawlCommand('show', id)}`,
  );
  return 130;
}

async function devWithRoom(env: NodeJS.ProcessEnv, config: string | undefined): Promise<Gateway | undefined> {
  const offer = findOffer(env);
  if (!offer) return undefined;
  if (offer.fingerprint !== fingerprintOfSetup(env, config))
    return decline('was started with other environment variables or another configuration');

  const gateway = new HttpGateway({ ...env, PAWL_URL: offer.url }, secrets, undefined, transportToDev(env, offer.url));
  const running = await Promise.race([
    gateway.list({ status: 'running', limit: 1000 }).catch(() => undefined),
    sleep(ANSWER_MS, undefined),
  ]);
  if (running && running.filter(needsSlotOfDev).length < offer.slots) return gateway;
  await gateway.close();
  return decline(running ? 'has no free slot' : 'does not answer');
}

function decline(reason: string): undefined {
  warn(`This run has a worker of its own, since pawl dev ${reason}.`);
}

const needsSlotOfDev = ({ taskQueue, waitingOn }: TurnSummary) =>
  !isLocalQueue(taskQueue) && waitingOn !== 'approval' && waitingOn !== 'provider';

/** Finds `pawl dev` again if it is restarted on another port. */
function transportToDev(env: NodeJS.ProcessEnv, origin: string): Transport {
  const transport = loopbackTransport();
  return {
    close: () => transport.close(),
    send: (url, request) =>
      transport.send(url.replace(/^http:\/\/[^/]+/, origin), request).catch((error: unknown) => {
        origin = findOffer(env)?.url ?? origin;
        throw isDevRunning(env)
          ? error
          : new Error(`pawl dev has stopped. Start it again with \`${pawlCommand('dev')}\``);
      }),
  };
}

/** `pawl dev` has already checked its default model and its sandbox. */
async function refuseAsLocalMode(
  { config, provider, model, maxCost }: TurnFlags,
  { request }: Start,
  env: NodeJS.ProcessEnv,
) {
  checkFolder(request.workspace);
  if ((provider ?? model ?? maxCost) === undefined) return;
  const { checkSetup, loadSetup } = await import('../workers/config.ts');
  await checkSetup(await loadSetup({ env, secrets, config }), optionsOf(request));
}

/** Settles only if a signal asks for an abort, and `pawl dev` is gone before the turn has ended. */
async function stoppedWithoutDev(gateway: Gateway, id: string): Promise<undefined> {
  await once(stopSignal(), 'abort');
  const isThere = () =>
    gateway.find(id).then(
      () => true,
      (error: unknown) => error instanceof UsageError,
    );
  while (await isThere()) await sleep(GONE_POLL_MS);
  return undefined;
}
