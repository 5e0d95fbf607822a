// Who is signed in. This only decides which controls are offered: the server checks every request.

import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Me } from '../protocol/callers.ts';

export const Caller = createContext<Me>({ name: null, roles: [], team: null, temporalUi: null });

export const useMe = () => useContext(Caller);

export const has = ({ roles }: Me, role: Me['roles'][number]) => roles.includes(role) || roles.includes('admin');
