import { anthropic } from './anthropic.ts';
import { chat } from './chat.ts';
import { responses } from './responses.ts';
import type { Wire } from './wire.ts';

export const wires: Record<'responses' | 'chat' | 'anthropic', Wire> = { responses, chat, anthropic };
