import { useEffect, useRef } from 'preact/hooks';
import { token } from './api/http.ts';
import { useTitle } from './route.ts';

export function SignIn({ wasRefused, onToken }: { wasRefused: boolean; onToken: () => void }) {
  const input = useRef<HTMLInputElement>(null);
  useTitle('Sign in');
  useEffect(() => input.current?.focus(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    token.set(input.current?.value.trim() ?? '');
    onToken();
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1 class="brand">
          <img src="console/icon.svg" alt="" width="28" height="28" /> Sign in to pawl
        </h1>
        <label class="field">
          Token
          {/* Without a name, no form submission can carry it. The pattern is what a header can hold. */}
          <input ref={input} type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" />
        </label>
        {wasRefused && (
          <p class="bad" role="alert">
            That token is wrong, has expired or was revoked.
          </p>
        )}
        <button class="primary">Sign in</button>
        <p class="dim">
          An administrator makes one with <span class="code">pawl token create</span>. Only this tab keeps it.
        </p>
      </form>
    </main>
  );
}
