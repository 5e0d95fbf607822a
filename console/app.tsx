import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Me } from '../protocol/callers.ts';
import { apiEvents, token } from './api/http.ts';
import { useResource } from './api/resource.ts';
import { BatchPage } from './batches/batch.tsx';
import { BatchList } from './batches/list.tsx';
import { Caller } from './caller.ts';
import { FleetPage } from './fleet/page.tsx';
import { useRoute, type Route } from './route.ts';
import { SignIn } from './sign-in.tsx';
import { TurnPage } from './turn/page.tsx';
import { TurnsPage } from './turns/page.tsx';
import { Empty, Loaded } from './ui/states.tsx';

/** A new session starts from nothing, so that no data of the last token stays on screen. */
export function App() {
  const [session, setSession] = useState({ number: 0, isSignedOut: false, wasRefused: false });
  const restart = (isSignedOut: boolean, wasRefused = false) => {
    if (isSignedOut) token.clear();
    setSession(({ number }) => ({ number: number + 1, isSignedOut, wasRefused }));
  };
  useLayoutEffect(() => {
    const onRefused = () => restart(true, token.get() !== null);
    apiEvents.addEventListener('refused', onRefused);
    return () => apiEvents.removeEventListener('refused', onRefused);
  }, []);

  if (session.isSignedOut) return <SignIn wasRefused={session.wasRefused} onToken={() => restart(false)} />;
  return <Session key={session.number} onSignOut={() => restart(true)} />;
}

const sections = { turns: 'Turns', batches: 'Batches', fleet: 'Fleet' };

function Session({ onSignOut }: { onSignOut: () => void }) {
  const me = useResource<Me>('me', { everyMs: Infinity });
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const screen = `${route.section}/${route.id}`;
  // As after a page load, the keyboard and a screen reader start at the top of the new screen.
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [screen]);

  return (
    <>
      <header class="top">
        <a class="brand" href="#/turns">
          <img src="console/icon.svg" alt="" width="22" height="22" /> pawl
        </a>
        <nav aria-label="Sections">
          {Object.entries(sections).map(([section, name]) => (
            <a href={`#/${section}`} aria-current={section === route.section && 'page'}>
              {name}
            </a>
          ))}
        </nav>
        {me.data && (
          <span class="me dim">
            {[me.data.name, me.data.team, me.data.roles.join(', ')].filter(Boolean).join(' · ')}
          </span>
        )}
        {token.get() && <button onClick={onSignOut}>Sign out</button>}
      </header>
      <main ref={main} tabIndex={-1}>
        <Loaded resource={me.data ? { data: me.data } : me}>
          {(caller) => (
            <Caller.Provider value={caller}>
              <Screen key={screen} {...route} />
            </Caller.Provider>
          )}
        </Loaded>
      </main>
    </>
  );
}

function Screen({ section, id, query }: Route) {
  if (section === 'turns') return id ? <TurnPage id={id} query={query} /> : <TurnsPage query={query} />;
  if (section === 'batches') return id ? <BatchPage id={id} query={query} /> : <BatchList />;
  if (section === 'fleet') return <FleetPage query={query} />;
  return <Empty>There is no such page.</Empty>;
}
