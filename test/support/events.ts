/** The events of one turn, as they arrive. */
export class EventLog {
  events = [];

  all(type) {
    return this.events.filter((event) => event.type === type);
  }

  get types() {
    return this.events.filter((event) => event.seq).map((event) => event.type);
  }

  get last() {
    return this.events.at(-1);
  }

  /** The ToolCallEnd of a call. */
  end(callId) {
    return this.all('ToolCallEnd').find((event) => event.callId === callId);
  }
}
