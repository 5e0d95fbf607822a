import { useRef } from 'preact/hooks';
import type { TurnSummary } from '../../protocol/operations.ts';
import { post } from '../api/http.ts';
import { go, turnLink } from '../route.ts';
import { Action, Checkbox, Choice, Field, TextArea, type Values } from '../ui/forms.tsx';

/** `randomUUID` exists only over TLS. */
const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, '0')).join('');

/** The id is chosen here, so that submitting again after a lost answer starts no second turn. */
export function useStart(): (request: object) => Promise<void> {
  const id = useRef(newId());
  return async (request) => {
    const { turnId } = await post<TurnSummary>('turns', { id: id.current, ...request });
    id.current = newId();
    go(turnLink(turnId));
  };
}

export function StartTurn() {
  const start = useStart();
  const submit = ({ workspace = '', ref, pr, ...options }: Values) => {
    const place = workspace.trim();
    const where = place.startsWith('/') ? { path: place } : { git: { url: place, ref } };
    return start({ ...options, workspace: where, pr: pr ? true : undefined });
  };
  return (
    <Action label="New turn" title="Start a turn" confirm="Start" tone="primary" onSubmit={submit}>
      <TextArea label="Prompt" name="prompt" required />
      <Field label="Repository or folder" name="workspace" hint="A git URL, or a path on the worker" required />
      <div class="fields">
        <Field label="Ref" name="ref" hint="default" />
        <Field label="Model" name="model" hint="default" />
        <Field label="Check" name="check" hint="npm test" />
        <Choice label="Approval" name="approval" options={['never', 'on-request', 'on-failure', 'always']} />
      </div>
      <Checkbox label="Open a pull request" name="pr" />
    </Action>
  );
}
