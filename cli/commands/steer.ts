import { TurnHandle } from '../../client/handle.ts';
import { readPrompt } from '../prompt.ts';
import { withSession, type CommonFlags } from '../session.ts';

export async function steer(id: string, argument: string, flags: CommonFlags): Promise<number> {
  const text = await readPrompt(argument);
  return withSession(flags, async ({ gateway, view }) => {
    await new TurnHandle(gateway, id).steer(text);
    view.notice('The model will read the message before its next step.');
    return 0;
  });
}
