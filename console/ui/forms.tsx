// Forms that act on the API. They keep what was typed when the server refuses it.

import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { asRequestError } from '../api/http.ts';

/** What was filled in, with the button that was pressed. Empty fields are left out. */
export type Values = Partial<Record<string, string>>;

interface FormProps {
  onSubmit: (values: Values) => Promise<unknown>;
  children?: ComponentChildren;
}

export function Form({ onSubmit, children }: FormProps) {
  const [{ isBusy, error }, setState] = useState({ isBusy: false, error: '' });
  async function submit(form: HTMLFormElement, button: HTMLElement | null) {
    const filled = [...new FormData(form, button)].filter(([, value]) => typeof value === 'string' && value.trim());
    setState({ isBusy: true, error: '' });
    try {
      await onSubmit(Object.fromEntries(filled) as Values);
      form.reset();
      setState({ isBusy: false, error: '' });
    } catch (cause) {
      setState({ isBusy: false, error: asRequestError(cause).message });
    }
  }
  return (
    <form
      aria-busy={isBusy}
      onSubmit={(event) => {
        event.preventDefault();
        if (!isBusy) void submit(event.currentTarget, event.submitter);
      }}
    >
      {children}
      {error && (
        <p class="bad" role="alert">
          {error}
        </p>
      )}
    </form>
  );
}

interface ActionProps extends FormProps {
  label: string;
  title: string;
  /** The label of the button that confirms. */
  confirm: string;
  tone?: 'primary' | 'danger';
}

/** A button that asks before it acts. */
export function Action(props: ActionProps) {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <>
      <button class={props.tone} onClick={() => setIsOpen(true)}>
        {props.label}
      </button>
      {isOpen && <Dialog {...props} onClose={() => setIsOpen(false)} />}
    </>
  );
}

function Dialog({
  title,
  confirm,
  tone = 'primary',
  onSubmit,
  onClose,
  children,
}: ActionProps & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="card" aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      <Form onSubmit={(values) => onSubmit(values).then(close)}>
        {children}
        <div class="buttons">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class={tone}>{confirm}</button>
        </div>
      </Form>
    </dialog>
  );
}

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  required?: boolean;
}

export const Field = ({ label, hint, ...input }: FieldProps) => (
  <label class="field">
    {label} <input {...input} placeholder={hint} />
  </label>
);

export const TextArea = ({ label, hint, ...input }: FieldProps) => (
  <label class="field">
    {label} <textarea {...input} placeholder={hint} rows={4} />
  </label>
);

export const Checkbox = ({ label, name, isOn }: FieldProps & { isOn?: boolean }) => (
  <label class="check">
    <input type="checkbox" name={name} defaultChecked={isOn} /> {label}
  </label>
);

export const Choice = ({ label, name, options }: FieldProps & { options: string[] }) => (
  <label class="field">
    {label}
    <select name={name}>
      <option value="">default</option>
      {options.map((option) => (
        <option>{option}</option>
      ))}
    </select>
  </label>
);

/** A turn and a batch are delivered with the same options. */
export const DeliveryFields = () => (
  <>
    <div class="fields">
      <Field label="Branch" name="branch" hint="default" />
      <Field label="Base" name="base" hint="default" />
    </div>
    <Field label="Title" name="title" hint="default" />
    <Checkbox label="Open a pull request" name="pr" isOn />
    <Checkbox label="As a draft" name="draft" />
  </>
);

export const deliveryOf = ({ branch, base, title, pr, draft }: Values) => ({
  branch,
  base,
  title,
  pr: Boolean(pr),
  draft: draft ? true : undefined,
});
