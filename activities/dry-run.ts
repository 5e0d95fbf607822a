import type { Forges } from '../forge/index.ts';
import type { Providers } from '../model/index.ts';
import { UsageError } from '../protocol/errors.ts';
import { isClone, type Workspace } from '../protocol/events.ts';
import { optionsOf, type TurnOptions, type TurnRequest, type TurnSettings } from '../protocol/request.ts';
import type { Toolbox } from '../tools/index.ts';
import { checkWorkspace, findRef, resolveFolder, type Clones, type Workspaces } from '../workspace/index.ts';
import { noForge } from './delivery/destination.ts';

interface DryRunParts {
  providers: Providers;
  forges: Forges;
  toolbox: Toolbox;
  workspaces: Workspaces;
  clones: Clones;
  settingsFor: (options: TurnOptions, workspace: Workspace, isFirst: boolean) => TurnSettings;
}

/** Makes the checks that a new turn would meet before its first request, with nothing cloned and nothing spent. */
export const createDryRun =
  ({ providers, forges, toolbox, workspaces, clones, settingsFor }: DryRunParts) =>
  async (request: TurnRequest, signal: AbortSignal): Promise<void> => {
    const { workspace } = request;
    if (!workspace) return;
    const { provider, sandbox, environment, pr, base } = settingsFor(optionsOf(request), workspace, true);
    await providers.credentials.of(providers.get(provider), signal);
    await toolbox.checkSandbox(sandbox, workspaces.environments.sandboxOf(environment).allow_hosts);
    await checkWorkspace(workspaces.host, workspace);
    if (!isClone(workspace)) return resolveFolder(workspace.path).then(() => {});

    const { url, ref = 'HEAD' } = workspace.git;
    if (pr && !forges.of(url)) throw noForge(url);
    const listing = await (await clones.remoteOf(url, signal)).list(base ? [ref, base] : [ref]);
    // Only a fetch could say whether a commit is there.
    if (!findRef(listing, ref) && !/^[\da-f]{7,64}$/i.test(ref))
      throw new UsageError(`${url} has no branch or tag ${ref}.`);
    if (base && !findRef(listing, base)) throw new UsageError(`${url} has no branch ${base}.`);
  };
