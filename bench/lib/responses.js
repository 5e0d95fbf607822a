const usage = { input_tokens: 100, output_tokens: 10, total_tokens: 110 };

const command = (id, call) => ({
  type: 'function_call',
  id: `fc_${id}`,
  call_id: `call_${id}`,
  name: 'exec_command',
  arguments: JSON.stringify(call),
  status: 'completed',
});

const lastMessage = (id) => ({
  type: 'message',
  id: `msg_${id}`,
  role: 'assistant',
  content: [{ type: 'output_text', text: 'Done.', annotations: [] }],
  status: 'completed',
});

/** A whole streamed response: one call of `exec_command`, or without one the turn's last message. */
export function responseStream(id, call) {
  const item = call ? command(id, call) : lastMessage(id);
  return [
    { type: 'response.created', response: { id: `resp_${id}`, status: 'in_progress' } },
    { type: 'response.output_item.added', output_index: 0, item },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { id: `resp_${id}`, status: 'completed', output: [item], usage } },
  ]
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join('');
}
