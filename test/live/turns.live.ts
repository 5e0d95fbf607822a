// Real turns with a live model. A model's words vary, so these assert only the route that a turn takes.
import { exec, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { until } from '../support/scratch.ts';
import { liveRoutes } from './routes.ts';

const PATIENCE_MS = 800_000;
const LONG_ANSWER = 'Tell me a long story about a lighthouse.';

describe.each(liveRoutes())('$name', (route) => {
  /** `script` is for the scripted provider, which can lay the ground for a live turn. */
  async function setUp({ script = [], ...settings } = {}) {
    const shell = await Shell.create(script);
    const providers = { [route.provider]: { ...(await route.table()), ...settings } };
    shell.configure({ model: undefined, provider: { model: 'scripted' }, providers });
    const live = (...args) => shell.pawl([...args, '--json', '--provider', route.provider], route.env);
    return { shell, live };
  }

  async function midStream(turn) {
    await until('some text', () => turn.all('AgentMessageDelta').length || turn.code !== undefined, PATIENCE_MS);
    expect(turn.last.type).toBe('AgentMessageDelta');
  }

  /** A small model may go on calling tools, so the end of its steps is a good end too. */
  async function expectGoodEnd(turn) {
    await turn.exited;
    expect(turn.last?.type ?? turn.stderr).toBe('TurnComplete');
    if (turn.last.error) expect(turn.last.error).toMatchObject({ budget: 'steps' });
    expect(turn.last.usage.outputTokens).toBeGreaterThan(0);
  }

  test('a call runs, and the provider accepts its output', async () => {
    const { shell, live } = await setUp();
    const spelled = route.spellOut?.({ name: 'exec_command', arguments: { cmd: 'touch marker' } });
    const turn = live('run', '--max-steps', '2', spelled ?? 'Use the exec_command tool to run: touch marker');
    await expectGoodEnd(turn);

    const [call] = turn.all('ToolCallBegin');
    expect(turn.end(call?.callId)).toMatchObject({ tool: 'exec_command', outcome: 'completed', executed: true });
    expect(shell.read('marker')).toBe('');
    // There may be a retry: llama-server breaks off its stream where a model writes nonsense after a call.
    expect(turn.types.slice(turn.types.indexOf('ToolCallEnd'))).toContain('TokenCount');
  });

  test('an overflow is compacted', async () => {
    // The local server must be the one to refuse, so pawl is told of far more room than there is. A hosted window
    // is too dear to fill, so there pawl is told of less.
    const context_window = route.server ? 1_000_000 : 6000;
    const script = [reply(exec('c1', 'seq 100000 104000')), reply(say('Counted.'))];
    const { shell, live } = await setUp({ context_window, script });
    await shell.pawl(['run', '--id', 'full', 'Count.']).exit(0);
    const turn = live('resume', 'full', '--max-steps', '2', 'Say hello.');
    await expectGoodEnd(turn);

    expect(turn.all('ContextCompacted')).toHaveLength(1);
    const [{ tokensBefore, tokensAfter }] = turn.all('ContextCompacted');
    expect(tokensAfter).toBeLessThan(tokensBefore);
    expect(turn.types.lastIndexOf('TokenCount')).toBeGreaterThan(turn.types.indexOf('ContextCompacted'));
  });

  test('an abort in mid-stream drops the text, and the thread goes on', async () => {
    const { live } = await setUp();
    const turn = live('run', '--id', 'cut', LONG_ANSWER);
    await midStream(turn);
    await turn.signalGroup('SIGINT').exit(130);
    expect(turn.types.filter((type) => /^(AgentMessage|Error|TurnAborted)$/.test(type))).toEqual(['TurnAborted']);

    await expectGoodEnd(live('resume', 'cut', '--max-steps', '1', 'Say hello.'));
  });

  if (!route.server) return;

  test('a server that is killed and started again costs only transport retries', async () => {
    const { live } = await setUp();
    const turn = live('run', '--max-steps', '1', LONG_ANSWER);
    await midStream(turn);
    await route.server().kill();
    try {
      await until('the broken stream and a refused connection', () => turn.all('StreamError').length >= 2);
    } finally {
      await route.server().startAgain();
    }
    await expectGoodEnd(turn);

    const attempts = turn.all('StreamError').map(({ attempt }) => attempt);
    expect(attempts).toEqual(attempts.map((_, index) => index + 1));
    expect(turn.all('AgentMessage')).toHaveLength(1);
    expect(turn.types.indexOf('AgentMessage')).toBeGreaterThan(turn.types.lastIndexOf('StreamError'));
  });
});
