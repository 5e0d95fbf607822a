import { ApplicationFailure, condition, currentUpdateInfo, defineUpdate, setHandler } from '@temporalio/workflow';
import { flawOfSteering } from '../protocol/workflow.ts';
import { localActivities } from './activities.ts';
import type { TurnState } from './state.ts';

type Message = string | { text: string };

const steerUpdate = defineUpdate<void, [Message]>('steer');

const textOf = (message: Message | undefined) => (typeof message === 'string' ? message : message?.text);

const refusal = (message: string) => ApplicationFailure.nonRetryable(message, 'BadRequest');

/** An accepted message is stored before the turn can end, because ending waits for every handler. */
export function acceptSteering(state: TurnState): void {
  const ended = () => refusal('The turn is ending. Resume its thread to send the message.');
  async function steer(message: Message) {
    await condition(() => state.phase !== 'opening');
    if (state.phase === 'refused') throw ended();
    await localActivities.steerTurn({ id: currentUpdateInfo()?.id ?? '', text: textOf(message) ?? '' });
  }
  setHandler(steerUpdate, steer, {
    validator(message) {
      const flaw = flawOfSteering(textOf(message));
      if (flaw) throw refusal(flaw);
      if (state.phase === 'ending') throw ended();
    },
  });
}
