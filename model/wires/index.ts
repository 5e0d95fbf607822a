import type { Api } from '../../protocol/config.ts';
import { anthropic } from './anthropic.ts';
import { chat } from './chat.ts';
import { responses } from './responses.ts';
import type { Wire } from './wire.ts';

export const wires: Record<Api, Wire> = { responses, chat, anthropic };
