import path from 'node:path';
import type { Config, EditTools } from '../protocol/config.ts';
import { UsageError } from '../protocol/errors.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Limits } from '../protocol/hosts.ts';
import type { ToolSpec } from '../protocol/items.ts';
import { refuseAbove, type SandboxMode } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { oneLine } from '../protocol/text.ts';
import { startFolderOf, type Lease, type Sandbox } from '../sandbox/index.ts';
import { applyRules } from './approval-policy.ts';
import { ShellRules } from './approval-rules.ts';
import { execCommand, writeStdin } from './exec-command.ts';
import { editFile, writeFile } from './files/edit-file.ts';
import { readFile } from './files/read-file.ts';
import { Hooks } from './hooks.ts';
import { McpServers } from './mcp/servers.ts';
import { applyPatch, runPatch } from './patch/apply-patch.ts';
import { patchInCommand } from './patch/heredoc.ts';
import { Sessions } from './sessions.ts';
import { runShell, type ShellCommand } from './shell.ts';
import { spawnAgent, type StartAgent } from './spawn-agent.ts';
import { REPLACE_TOOLS, schemaOf, specOf } from './specs.ts';
import type { Intent, Tool, ToolContext, ToolResult } from './tool.ts';
import { updatePlan } from './update-plan.ts';
import { viewImage } from './view-image.ts';

interface ToolboxOptions {
  config: Config;
  /** Where the operator's programs run, and with what. */
  folder: string;
  env: NodeJS.ProcessEnv;
  sandbox: Sandbox;
  limits: Limits;
  /** What outlives a call, as a session or an MCP server does, runs under this lease. */
  hostLease: Lease;
  startAgent: StartAgent;
  /** Beside the built-in ones. */
  tools?: Tool[];
  hooks?: HookFunctions;
}

/** The tools that a worker offers, built-in, custom and of its MCP servers, with the operator's hooks and rules. */
export class Toolbox {
  readonly hooks: Hooks;
  readonly limits: Limits;
  readonly #config: Config;
  readonly #sandbox: Sandbox;
  readonly #rules: ShellRules;
  readonly #sessions: Sessions;
  readonly #mcp: McpServers;
  readonly #builtIn: Tool[];
  /** The built-in ones, and then the custom ones. */
  readonly #own: Tool[];

  constructor(options: ToolboxOptions) {
    const { config, folder, env, sandbox, hostLease, startAgent, tools = [] } = options;
    this.#config = config;
    this.#sandbox = sandbox;
    sandbox.holdUnder(hostLease);
    this.limits = options.limits;
    this.hooks = new Hooks({ commands: config.hooks, functions: options.hooks, folder, env, sandbox });
    this.#rules = new ShellRules(config.approval);
    this.#mcp = new McpServers({
      servers: config.mcp_servers,
      folder,
      env,
      secrets: sandbox.secrets,
      lease: hostLease,
    });
    const sessions = (this.#sessions = new Sessions(sandbox, hostLease));
    // Programs had tools of these names before pawl did, and keep them.
    const fileTools = [readFile(sandbox), editFile(sandbox.secrets), writeFile(sandbox.secrets)].filter(
      ({ name }) => !tools.some((custom) => custom.name === name),
    );
    this.#builtIn = [
      withPatches(execCommand(sandbox, sessions)),
      writeStdin(sessions),
      applyPatch,
      ...fileTools,
      updatePlan,
      viewImage(sandbox),
      spawnAgent(startAgent),
    ];
    this.#own = [...this.#builtIn, ...tools];
    checkNames(this.#own);
  }

  get sandbox(): Sandbox {
    return this.#sandbox;
  }

  get secrets(): Secrets {
    return this.#sandbox.secrets;
  }

  get hasMcpServers(): boolean {
    return Object.keys(this.#config.mcp_servers).length > 0;
  }

  /** Throws unless this worker may, and can, run commands in this mode. */
  async checkSandbox(mode: SandboxMode, allowHosts: string[]): Promise<void> {
    refuseAbove(this.limits.maxSandbox, mode);
    await this.#sandbox.probe(mode, allowHosts);
  }

  /** A turn's tools. Its MCP servers start on first use. */
  async of(turnId: string, stop: AbortSignal): Promise<{ tools: Tool[]; warnings: string[] }> {
    const { tools, warnings } = await this.#mcp.toolsFor(turnId, stop);
    return { tools: [...this.#own, ...tools], warnings };
  }

  /** What a model is offered of a turn's tools. Where a custom tool has the name of one that writes, it gets patches. */
  offer(tools: Tool[], wanted: EditTools): { editTools: EditTools; specs: ToolSpec[] } {
    const canReplace = REPLACE_TOOLS.every(({ name, readOnly }) => readOnly || this.#isBuiltIn(name));
    const editTools = canReplace ? wanted : 'patch';
    const withheld = (editTools === 'patch' ? REPLACE_TOOLS : [applyPatch]).map(({ name }) => name);
    const offered = tools.filter(({ name }) => !this.#isBuiltIn(name) || !withheld.includes(name));
    return { editTools, specs: offered.map(specOf) };
  }

  /** For a model that called a tool that is not there. Which edit tools it has depends on the model, so they are not named. */
  describeOffer(tools: Tool[]): string {
    const namesWith = (editTools: EditTools) => this.offer(tools, editTools).specs.map(({ name }) => name);
    const [withPatch, withReplace] = [namesWith('patch'), namesWith('replace')];
    const always = withPatch.filter((name) => withReplace.includes(name));
    const rest = always.length < withPatch.length ? ', and those for editing files that you were offered' : '';
    return oneLine(always.join(', '), 2000) + rest;
  }

  /** Whether a list that a thread was offered has the same custom and MCP tools as `tools`, whichever version wrote it. */
  stillFits(offered: ToolSpec[], tools: Tool[]): boolean {
    const wasCustom = ({ name, description }: ToolSpec) =>
      REPLACE_TOOLS.some((tool) => tool.name === name && tool.description !== description);
    const then = offered
      .filter((spec) => !this.#isBuiltIn(spec.name) || wasCustom(spec))
      .map((spec) => [spec.name, spec.description, spec.accepts ?? spec.parameters, spec.overlaps, spec.readOnly]);
    const now = tools
      .filter(({ name }) => !this.#isBuiltIn(name))
      .map((tool) => [tool.name, tool.description, schemaOf(tool), tool.overlaps, tool.readOnly]);
    return JSON.stringify(then) === this.secrets.stringify(now);
  }

  #isBuiltIn(name: string): boolean {
    return this.#builtIn.some((tool) => tool.name === name);
  }

  applyRules(intent: Intent) {
    return applyRules(this.#rules, this.#config.approval.deny.length > 0, intent);
  }

  runShell(command: ShellCommand, context: ToolContext): Promise<ToolResult> {
    return runShell(this.#sandbox, command, context);
  }

  /** Stops a turn's sessions and MCP servers, and says what became of the sessions. */
  async endTurn(turnId: string): Promise<{ stopped: number[]; exited: number[] }> {
    const [sessions] = await Promise.all([this.#sessions.endTurn(turnId), this.#mcp.endTurn(turnId)]);
    return sessions;
  }

  close(): Promise<void> {
    return this.#mcp.close();
  }
}

function checkNames(tools: Tool[]): void {
  const names = tools.map(({ name }) => name);
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice) throw new UsageError(`ToolCollision: two tools are named ${twice}. Rename one.`);
  const reserved = names.find((name) => name.startsWith('mcp__'));
  if (reserved)
    throw new UsageError(`ToolCollision: names like ${reserved} are kept for the tools of MCP servers. Rename it.`);
}

/** Models also send a patch as a shell command, although no such program exists. */
function withPatches(exec: ReturnType<typeof execCommand>): typeof exec {
  return {
    ...exec,
    // A patch is not shell text, so no rule about commands applies to it.
    intentOf: (input) => ({ ...exec.intentOf?.(input), ...(patchInCommand(input.cmd) && { command: undefined }) }),
    run(input, context) {
      const found = patchInCommand(input.cmd);
      if (!found) return exec.run(input, context);
      const folders = [input.workdir, found.workdir].filter((folder) => typeof folder === 'string');
      return runPatch(
        found.patch,
        folders.length ? path.resolve(startFolderOf(context.sandbox), ...folders) : undefined,
        context,
      );
    },
  };
}
