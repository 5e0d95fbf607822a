import { UsageError } from '../protocol/errors.ts';
import { MAX_PROMPT_CHARACTERS } from '../protocol/request.ts';

/** The argument, or stdin where that is `-` or missing. */
export async function readPrompt(argument: string | undefined): Promise<string> {
  if (argument !== undefined && argument !== '-') return argument;
  if (argument === undefined && process.stdin.isTTY) {
    throw new UsageError('Give a prompt, as in: pawl run "fix the failing test". With - it is read from stdin.');
  }
  const decoder = new TextDecoder('utf-8', { fatal: true });
  const decode = (chunk?: Buffer) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new UsageError('The prompt on stdin is not UTF-8 text. Save it as UTF-8.');
    }
  };
  let prompt = '';
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    prompt += decode(chunk);
    if (prompt.length > MAX_PROMPT_CHARACTERS) {
      throw new UsageError(
        `The prompt is over ${MAX_PROMPT_CHARACTERS} characters. Put the bulk in a file of the workspace.`,
      );
    }
  }
  return (prompt + decode()).replace(/\r\n?/g, '\n').trim();
}
