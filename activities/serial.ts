/** Runs work of one name in the order that it was asked for, each after the one before has ended. */
export class SerialQueues {
  readonly #last = new Map<string, Promise<unknown>>();

  run<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#last.get(name) ?? Promise.resolve()).then(work);
    const ended = result.catch(() => {}).finally(() => this.#last.get(name) === ended && this.#last.delete(name));
    this.#last.set(name, ended);
    return result;
  }
}
