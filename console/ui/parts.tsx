// Small pieces that several screens use.

import type { ComponentChildren } from 'preact';
import { printed, visible } from '../../client/report/markup.ts';
import { formatCost } from '../../protocol/events.ts';
import { useMe } from '../caller.ts';

const TEXT_BYTES = 256 << 10;

export const Status = ({ status, label = status }: { status: string; label?: string }) => (
  <b class={`tag status ${status}`}>{label}</b>
);

export const Prose = ({ text }: { text: string }) => <pre class="prose">{printed(text, TEXT_BYTES)}</pre>;

export const Output = ({ text }: { text: string }) => <pre tabIndex={0}>{printed(text, TEXT_BYTES) || 'None'}</pre>;

export const costOf = (usd: number | null | undefined) => (usd == null ? '' : formatCost(usd));

const units = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;
const relative = new Intl.RelativeTimeFormat('en', { style: 'narrow' });

export function Time({ at }: { at: string }) {
  const ms = Date.parse(at) - Date.now();
  const unit = units.find(([, size]) => Math.abs(ms) >= size);
  const soon = ms > 5000 ? 'in under a minute' : 'just now';
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {unit ? relative.format(Math.trunc(ms / unit[1]), unit[0]) : soon}
    </time>
  );
}

/** The address comes from a forge or a setting, so only the web's schemes become links. */
export function ExternalLink({ url, children }: { url: string | null | undefined; children: ComponentChildren }) {
  if (!url || !/^https?:\/\//i.test(url)) return null;
  return (
    <a href={url} target="_blank" rel="noreferrer">
      {children} ↗
    </a>
  );
}

export function TemporalLink({ id }: { id: string }) {
  const { temporalUi } = useMe();
  return <ExternalLink url={temporalUi && temporalUi + encodeURIComponent(id)}>Temporal</ExternalLink>;
}

/** Leaves out what is empty. */
export const DescriptionList = ({ rows }: { rows: Record<string, ComponentChildren> }) => (
  <dl>
    {Object.entries(rows).map(([name, value]) =>
      value ? (
        <>
          <dt>{name}</dt>
          <dd>{typeof value === 'string' ? visible(value) : value}</dd>
        </>
      ) : null,
    )}
  </dl>
);

interface TabsProps {
  label: string;
  tabs: Record<string, string>;
  current: string;
  linkTo: (tab: string) => string;
}

export const Tabs = ({ label, tabs, current, linkTo }: TabsProps) => (
  <nav class="tabs" aria-label={label}>
    {Object.entries(tabs).map(([tab, name]) => (
      <a key={tab} href={linkTo(tab)} aria-current={tab === current && 'page'}>
        {name}
      </a>
    ))}
  </nav>
);
