// The messages in full, and between them the timeline's own rows for calls, retries and approvals.

import { useMemo } from 'preact/hooks';
import { visible } from '../../client/report/markup.ts';
import type { Entry, Timeline } from '../../client/report/timeline.ts';
import { flattened, rowMarkup } from '../../client/report/waterfall.ts';
import { describeWait } from '../../client/report/words.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import type { Feed } from '../api/follow.ts';
import { turnLink } from '../route.ts';
import { Paged } from '../ui/paged.tsx';
import { Output, Prose } from '../ui/parts.tsx';
import { SharedMarkup } from '../ui/shared-markup.tsx';

interface ConversationProps {
  turn: TurnSummary;
  prompt: string | null;
  timeline: Timeline;
  feed: Feed;
}

export function Conversation({ turn, prompt, timeline, feed }: ConversationProps) {
  const { envelope } = timeline;
  // Deltas come many times a second, and change none of the steps.
  const steps = useMemo(
    () => (
      <Paged items={timeline.steps} noun="steps" start={Infinity}>
        {(page) =>
          page.map((step) => (
            <div key={step.number}>
              {flattened(step).map((entry) => (
                <Item entry={entry} timeline={timeline} />
              ))}
            </div>
          ))
        }
      </Paged>
    ),
    [timeline],
  );
  return (
    <div class="card conversation">
      {prompt && <Message from={turn.by ?? 'Prompt'} text={prompt} isUser />}
      {steps}
      {!envelope &&
        Array.from(feed.outputs, ([callId, text]) => (
          <div key={callId} class="live">
            <Output text={text} />
          </div>
        ))}
      {feed.message && <Message from="Model" text={feed.message} />}
      {!envelope && <p class="dim loading">{describeWait(turn, timeline)}</p>}
      {envelope?.type === 'TurnAborted' && (
        <p class="warn">
          Aborted{envelope.by && ` by ${visible(envelope.by)}`}: {envelope.reason}
        </p>
      )}
    </div>
  );
}

const Message = ({ from, text, isUser }: { from: string; text: string; isUser?: boolean }) => (
  <div class={isUser ? 'message user' : 'message'}>
    <small>{visible(from)}</small>
    <Prose text={text} />
  </div>
);

function Item({ entry, timeline }: { entry: Entry; timeline: Timeline }) {
  switch (entry.type) {
    case 'TokenCount':
      return null;
    case 'AgentMessage':
      return <Message from="Model" text={entry.text} />;
    case 'UserMessage':
      return <Message from={entry.by ? `Steered by ${entry.by}` : 'Steered'} text={entry.text} isUser />;
    case 'AgentSpawned':
      return (
        <p class="entry">
          <b class="tag plain">sub-agent</b> <a href={turnLink(entry.agentTurnId)}>{visible(entry.agentTurnId)}</a>
        </p>
      );
    default:
      return <SharedMarkup class="entry" markup={rowMarkup(entry, timeline)} />;
  }
}
