/** `events`: a turn has new events. `control`: it was stopped or closed, or its running work was replaced. */
export type Topic = 'events' | 'control';

export interface Change {
  topic: Topic;
  turnId: string;
}

/** Who in this process wants to hear of which turn. A call means "look again": it may be spurious. */
export class Watchers {
  readonly #byTurn = new Map<string, Map<() => void, Topic>>();

  get turnIds(): string[] {
    return [...this.#byTurn.keys()];
  }

  /** Returns a function that ends the watch. */
  add({ topic, turnId }: Change, listener: () => void): () => void {
    const listeners = this.#byTurn.get(turnId) ?? new Map<() => void, Topic>();
    this.#byTurn.set(turnId, listeners.set(listener, topic));
    return () => {
      if (listeners.delete(listener) && !listeners.size) this.#byTurn.delete(turnId);
    };
  }

  notify({ topic, turnId }: Change): void {
    for (const [listener, wanted] of this.#byTurn.get(turnId) ?? []) if (wanted === topic) listener();
  }
}
