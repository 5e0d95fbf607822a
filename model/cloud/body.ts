interface MessagesBody {
  model?: string;
  cache_control?: object;
  messages?: { content: object[] }[];
}

/**
 * The body as both clouds take it: the model is in the path, and the API's version in the body. They refuse a cache
 * mark at the top, so it moves to the last block, which means the same.
 */
export function cloudBody(body: object, version: string): Record<string, unknown> {
  const { model, cache_control, messages = [], ...rest }: MessagesBody = body;
  const withLast = <Item>(list: Item[], change: (last: Item) => Item) =>
    list.map((item, index) => (index === list.length - 1 ? change(item) : item));
  const marked = withLast(messages, (message) => ({
    ...message,
    content: withLast(message.content, (block) => ({ ...block, cache_control })),
  }));
  return { anthropic_version: version, ...rest, messages: marked };
}
