// That finished work stays in the workspace, and reaches the forge once.
import { byTurn, deliveryOf, groupBy, hasSucceeded, ofType, type Event, type Evidence, type Turn } from './evidence.ts';

const MAY_BE_LOST = /the last (\d+) call\(s\) may be lost/;
/** On a full disk a command cannot write its note, and says so. */
const NOT_WRITTEN = /^bash: .*No space left on device$/m;

/** The notes of completed calls that `present` lacks. A warning excuses as many earlier ones as it counts calls. */
function lostInSilence(turns: Turn[], eventsOf: (turn: Turn) => Event[], present: string[]): string[] {
  const lacking = new Set(turns.flatMap(({ notes }) => notes).filter((note) => !present.includes(note)));
  const lost: string[] = [];
  for (const event of turns.flatMap(eventsOf).sort((a, b) => Date.parse(a.at) - Date.parse(b.at))) {
    if (
      event.type === 'ToolCallEnd' &&
      event.outcome === 'completed' &&
      lacking.has(event.callId) &&
      !NOT_WRITTEN.test(event.output)
    )
      lost.push(event.callId);
    const excused = event.type === 'Warning' ? Number(MAY_BE_LOST.exec(event.message)?.[1] ?? 0) : 0;
    if (excused) lost.splice(-excused);
  }
  return lost;
}

/** What a thread's last turn read from its workspace. If it could not, check 5 says so. */
function printedNotes(turns: Turn[], eventsOf: (turn: Turn) => Event[]): string[] | undefined {
  const ends = ofType(turns.filter(({ isLast }) => isLast).flatMap(eventsOf), 'ToolCallEnd');
  return ends.find(({ tool, outcome }) => tool !== 'setup' && outcome === 'completed')?.output.split('\n');
}

export function* lostWork({ threads, turns, events }: Evidence) {
  const [eventsOf, turnsOf] = [byTurn(events), groupBy(turns, (turn) => turn.thread)];
  for (const { id, notes } of threads) {
    const own = turnsOf.get(id) ?? [];
    const present = notes ?? printedNotes(own, eventsOf);
    if (!present) continue;
    const lost = lostInSilence(own, eventsOf, present);
    if (lost.length) yield `nothing warned that the workspace of ${id} lacks ${lost.join(', ')}`;
    for (const note of own.flatMap((turn) => turn.notes)) {
      if (present.indexOf(note) !== present.lastIndexOf(note)) yield `the workspace of ${id} has ${note} twice`;
    }
  }
}

export function* wrongDeliveries({ threads, turns, events, commits, pulls }: Evidence) {
  const [eventsOf, commitsOf] = [byTurn(events), byTurn(commits)];
  const [turnsOf, pullsOf] = [groupBy(turns, (turn) => turn.thread), groupBy(pulls, (pull) => pull.thread)];
  for (const thread of threads.filter(({ kind }) => kind === 'delivery' || kind === 'watch')) {
    const [own, opened] = [turnsOf.get(thread.id) ?? [], pullsOf.get(thread.id) ?? []];
    if (opened.length > 1) yield `${thread.id} has ${opened.length} pull requests`;
    for (const { number, comments } of opened) {
      if (new Set(comments).size < comments.length) yield `pull request ${number} of ${thread.id} has a comment twice`;
    }

    for (const [index, turn] of own.entries()) {
      if (commitsOf(turn).length > 1) yield `${turn.id} has ${commitsOf(turn).length} commits`;
      const delivery = deliveryOf(turn);
      const commit = commits.find(({ id, branch }) => id === delivery?.commit && branch === delivery.branch);
      if (delivery && !commit) yield `${turn.id} reports a commit that is not on its branch`;
      // The last turn of a watched thread comes after the merge or the close, and does not deliver.
      if (!hasSucceeded(turn) || turn.parent || (turn.isLast && thread.kind === 'watch')) continue;

      if (delivery && !opened.some(({ number }) => number === delivery.number)) yield `${turn.id} has no pull request`;
      const soFar = own.filter((each, place) => place <= index || each.parent === turn.id);
      const lost = lostInSilence(soFar, eventsOf, commit?.notes ?? []);
      if (lost.length) yield `${turn.id} succeeded, and nothing warned that its branch lacks ${lost.join(', ')}`;
    }
  }
}
