// Reads the calls and tokens of a reply: a Responses stream for pawl and Codex, a whole Chat reply for mini-swe-agent.

interface Call {
  name: string;
  arguments: string;
}

interface ChatReply {
  choices: { message: { tool_calls?: { function: Call }[] } }[];
  usage: { prompt_tokens: number; completion_tokens: number };
}

interface ResponsesEvent {
  type: string;
  item?: Call & { type: string };
  response?: { usage?: { input_tokens: number; output_tokens: number } };
}

interface Reply {
  calls: Call[];
  /** A stream that the server broke off has none. */
  tokens?: { input: number; output: number };
}

export function readReply(text: string): Reply {
  if (text.startsWith('{')) {
    const { choices, usage } = JSON.parse(text) as ChatReply;
    const calls = choices.flatMap(({ message }) => message.tool_calls ?? []).map((call) => call.function);
    return { calls, tokens: { input: usage.prompt_tokens, output: usage.completion_tokens } };
  }
  const events = [...text.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data!) as ResponsesEvent);
  const usage = events.findLast(({ response }) => response?.usage)?.response?.usage;
  const calls = events.flatMap(({ type, item }) =>
    type === 'response.output_item.done' && item?.type === 'function_call' ? [item] : [],
  );
  return { calls, tokens: usage && { input: usage.input_tokens, output: usage.output_tokens } };
}

const EDIT_TOOLS = ['apply_patch', 'edit_file', 'write_file'];
/** mini-swe-agent has only a shell, so commands that write count too. */
const WRITES = /\bapply_patch\b|\b(sed|perl) +-\w*i|\btee\b| >>? *(?!\/dev\/)[\w./]/;

export const isEdit = (call: Call) => EDIT_TOOLS.includes(call.name) || WRITES.test(call.arguments);
