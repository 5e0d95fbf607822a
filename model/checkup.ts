// One small request with a tool call, and what it shows about a provider.

import { describeError, TurnFailure } from '../protocol/errors.ts';
import type { Transport } from '../protocol/events.ts';
import { parseJsonObject, type Optional, type ToolSpec } from '../protocol/items.ts';
import type { Check } from '../protocol/operations.ts';
import type { TurnSettings } from '../protocol/request.ts';
import { cutMiddle } from '../protocol/text.ts';
import { configuredFor, catalogRowOf, traitsOfModel } from './catalog.ts';
import type { ModelClient, Reply } from './client.ts';
import type { ApiError } from './errors.ts';
import { fittedTo } from './prompt.ts';
import type { Provider } from './providers.ts';
import { cureFor } from './refusals.ts';
import { adviceFor, needsFallback } from './retry.ts';
import { countTokens, pricesOf } from './usage.ts';
import { wires } from './wires/index.ts';
import type { Prompt } from './wires/wire.ts';

const DEADLINE_MS = 120_000;
/** Room for some reasoning before the call. */
const MAX_OUTPUT_TOKENS = 4096;
const QUOTE_BYTES = 200;

const tool: ToolSpec = {
  name: 'report',
  description: 'Reports a status.',
  parameters: { type: 'object', properties: { status: { type: 'string' } }, required: ['status'] },
  overlaps: false,
};

type Settings = Pick<TurnSettings, 'model' | 'reasoningEffort'>;
type Completed = Extract<Reply, { type: 'completed' }>;

export async function checkModel(models: ModelClient, provider: Provider, settings: Settings): Promise<Check[]> {
  const { model } = settings;
  return [
    ...(await checkRequest(models, provider, settings)),
    checkPrices(provider, model),
    checkWindow(provider, model),
  ];
}

async function checkRequest(models: ModelClient, provider: Provider, settings: Settings): Promise<Check[]> {
  const started = performance.now();
  let asked;
  try {
    asked = await ask(models, provider, settings);
  } catch (error) {
    if (!(error instanceof TurnFailure)) throw error;
    return [{ name: 'credentials', detail: describeError(error), remedy: 'Do as the message says.' }];
  }
  const { reply, transport, warnings } = asked;
  if (reply.type === 'failed') return checksOfFailure(reply.error);
  if (reply.type === 'interrupted') {
    const remedy = "Check the provider's base_url and the server's load.";
    return [{ name: 'request', detail: `no whole response within ${DEADLINE_MS / 1000} s`, remedy }];
  }
  const durationMs = Math.round(performance.now() - started);
  const usage = countTokens({ reply, provider, settings, durationMs })?.usage;
  const cost = usage?.costUsd === undefined ? '' : `, $${usage.costUsd.toFixed(6)}`;
  return [
    reachable,
    accepted,
    {
      name: 'streaming',
      detail: `a whole response over ${transport === 'http' ? 'HTTP' : 'a WebSocket'} in ${durationMs} ms`,
      ...(warnings.length > 0 && { warning: warnings.join('\n') }),
    },
    checkCall(reply),
    usage?.inputTokens
      ? { name: 'usage', detail: `${usage.inputTokens} tokens in, ${usage.outputTokens} out${cost}` }
      : { name: 'usage', detail: 'not reported', warning: "Budgets and compaction will go by pawl's estimates." },
  ];
}

/** Retries nothing. Like a turn, it asks again without a refused option, or over HTTP in place of a WebSocket. */
async function ask(models: ModelClient, provider: Provider, settings: Settings) {
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const refused: Optional[] = [];
  const warnings: string[] = [];
  let transport: Transport = provider.websocket ? 'websocket' : 'http';
  for (;;) {
    const fit = fittedTo(provider, settings, refused);
    const prompt: Prompt = {
      ...fit,
      maxOutputTokens: Math.min(fit.maxOutputTokens ?? Infinity, MAX_OUTPUT_TOKENS),
      instructions: 'You are checking a connection.',
      tools: [tool],
      cacheKey: 'doctor',
      items: [{ type: 'user', text: `Call the tool ${tool.name} with the status "ok".` }],
    };
    const reply = await models.ask({ provider, prompt, transport, turnId: 'doctor', signal, onText: () => {} });
    if (reply.type !== 'failed') return { reply, transport, warnings };
    const { error } = reply;
    const dropped = cureFor({ wire: wires[provider.api], prompt, refuser: provider.name, error })?.dropped;
    if (dropped?.type === 'optionDropped') {
      refused.push(dropped.optional);
      warnings.push(`The provider refuses ${dropped.optional}, so each thread spends a request on learning that.`);
    } else if (transport === 'websocket' && needsFallback(error, undefined)) {
      transport = 'http';
      warnings.push(`The WebSocket failed, so consider websocket = false. ${error.message}`);
    } else return { reply, transport, warnings };
  }
}

const reachable: Check = { name: 'reachable', detail: 'the provider answers' };
const accepted: Check = { name: 'credentials', detail: 'accepted' };

/** The checks that the error proves good, and then the one that it fails. */
function checksOfFailure(error: ApiError): Check[] {
  const failed = (name: string, remedy: string) => ({ name, detail: error.message, remedy });
  switch (error.kind) {
    case 'ConnectionFailed':
    case 'RequestTimeout':
      return [failed('reachable', "Check the provider's base_url, the network and HTTPS_PROXY.")];
    case 'Unauthorized':
      return [reachable, failed('credentials', adviceFor(error) ?? 'Try again later.')];
    case 'Stream':
    case 'ResponseStreamFailed':
      return [
        reachable,
        failed('streaming', "Check the provider's api and base_url, and that no proxy holds back streams."),
      ];
    default:
      return [reachable, failed('request', adviceFor(error) ?? 'Try again later.')];
  }
}

function checkCall({ items, completion }: Completed): Check {
  const name = 'tool call';
  const call = items.find((item) => item.type === 'call');
  if (call?.tool === tool.name && typeof parseJsonObject(call.arguments)?.status === 'string')
    return { name, detail: 'the model called the tool, with valid arguments' };
  if (completion.cut) {
    const remedy = "Lower reasoning_effort, or raise the provider's max_output_tokens if you have set it.";
    return { name, detail: 'the output limit cut the response before a whole call', remedy };
  }
  const text = items.flatMap((item) => (item.type === 'assistant' ? item.text : [])).join(' ');
  const instead = call ? `a wrong call: ${call.tool} ${call.arguments}` : `no call: ${text || '(nothing)'}`;
  return {
    name,
    detail: `the model made ${cutMiddle(instead, QUOTE_BYTES)}`,
    remedy: "Use a model that is trained to call tools, and turn on the server's parsing of calls.",
  };
}

function checkPrices(provider: Provider, model: string): Check {
  const name = 'prices';
  const prices = pricesOf(provider, model);
  if (prices) return { name, detail: `$${prices.input} in and $${prices.output} out, for a million tokens` };
  const table = `[providers.${provider.name}.prices.${JSON.stringify(model)}]`;
  return { name, detail: 'unknown', warning: `For costs and --max-cost, set input and output under ${table}.` };
}

function checkWindow(provider: Provider, model: string): Check {
  const name = 'window';
  const { contextWindow } = traitsOfModel(provider, model);
  const tokens = `${contextWindow.toLocaleString('en')} tokens`;
  if (configuredFor(provider, model).context_window) return { name, detail: `${tokens}, as configured` };
  if (catalogRowOf(provider, model)) return { name, detail: `${tokens}, from pawl's table of models` };
  const warning = `pawl does not know this model. Set providers.${provider.name}.context_window.`;
  return { name, detail: `${tokens}, a guess`, warning };
}
