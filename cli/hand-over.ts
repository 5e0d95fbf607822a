// In local mode, a run goes to a `pawl dev` that is set up as it is. It then loads no worker, store or Temporal SDK.
import { once } from 'node:events';
import { newTurnId, type Gateway } from '../client/gateway.ts';
import { HttpGateway } from '../client/http.ts';
import { loopbackTransport } from '../client/transports.ts';
import { UsageError } from '../protocol/errors.ts';
import { optionsOf, type Start } from '../protocol/request.ts';
import { findOffer } from '../workers/local/dev-offer.ts';
import { checkFolder, type TurnFlags } from './request.ts';
import { isLocalMode, using, viewFor, withSession, type Session } from './session.ts';
import { secrets, stopSignal } from './terminal.ts';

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
  // Otherwise the turn would go on when `pawl dev` is next started.
  return (
    exitCode ??
    withSession(
      flags,
      async ({ gateway: direct, view }) => {
        await direct.abort(id);
        view.notice(`Turn ${id} will not go on. It ends as aborted when pawl dev runs again.`);
        return 130;
      },
      env,
    )
  );
}

async function devWithRoom(env: NodeJS.ProcessEnv, config: string | undefined): Promise<Gateway | undefined> {
  const offer = findOffer(env, config);
  if (!offer) return undefined;
  const gateway = new HttpGateway({ ...env, PAWL_URL: offer.url }, secrets, undefined, loopbackTransport());
  const running = await gateway.list({ status: 'running', limit: Math.min(offer.slots, 1000) }).catch(() => undefined);
  if (running && running.length < offer.slots) return gateway;
  await gateway.close();
  return undefined;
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

/** Settles only if a signal asks for an abort, and `pawl dev` is not there to take it. */
async function stoppedWithoutDev(gateway: Gateway, id: string): Promise<undefined> {
  await once(stopSignal(), 'abort');
  const isThere = await gateway.find(id).then(
    () => true,
    (error: unknown) => error instanceof UsageError,
  );
  return isThere ? new Promise(() => {}) : undefined;
}
