// Spend by day as stacked bars, with the totals as its legend.

import { visible } from '../../client/report/markup.ts';
import { formatCost } from '../../protocol/events.ts';
import type { Fleet } from '../../protocol/fleet.ts';
import { Empty } from '../ui/states.tsx';

type Row = Fleet['spend'][number];

const DAY_MS = 86_400_000;
/** As many as the style has colours. The last one takes all the rest. */
const SERIES = 6;

const compact = new Intl.NumberFormat('en', { notation: 'compact' });
const sum = (rows: Row[], of: (row: Row) => number) => rows.reduce((total, row) => total + of(row), 0);
const dollars = ({ costUsd }: Row) => costUsd ?? 0;
const tokens = (row: Row) => row.tokens;

export function Spend({ spend, days, by }: { spend: Row[]; days: number; by: 'team' | 'model' }) {
  if (spend.length === 0) return <Empty>Nothing was spent in these days.</Empty>;
  const isPriced = spend.some(dollars);
  const amount = isPriced ? dollars : tokens;
  const format = (value: number) => (isPriced ? formatCost(value) : `${compact.format(value)} tokens`);
  const nameOf = (row: Row) => row[by] ?? `no ${by}`;
  const all = [...new Set(spend.map(nameOf))]
    .map((name) => ({ name: visible(name), rows: spend.filter((row) => nameOf(row) === name) }))
    .sort((a, b) => sum(b.rows, amount) - sum(a.rows, amount));
  const others = { name: 'others', rows: all.slice(SERIES - 1).flatMap(({ rows }) => rows) };
  const series = all.length > SERIES ? [...all.slice(0, SERIES - 1), others] : all;

  const dates = Array.from({ length: days }, (_, index) =>
    new Date(Date.now() - (days - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const on = (date: string, rows: Row[]) =>
    sum(
      rows.filter(({ day }) => day === date),
      amount,
    );
  const most = Math.max(...dates.map((date) => on(date, spend))) || 1;
  const bars = dates.map((date, column) => {
    let top = 100;
    return series.map(({ name, rows }, index) => {
      const value = on(date, rows);
      const height = (100 * value) / most;
      top -= height;
      return (
        value > 0 && (
          <rect class={`series-${index}`} x={column + 0.12} width={0.76} y={top} height={height}>
            <title>{`${date}, ${name}: ${format(value)}`}</title>
          </rect>
        )
      );
    });
  });

  return (
    <div class="card padded">
      <p class="axis">
        <span>{format(most)} a day</span>
        <b>{format(sum(spend, amount))} in all</b>
      </p>
      <svg
        class="chart"
        viewBox={`0 0 ${days} 100`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Spend by day and ${by}`}
      >
        {bars}
      </svg>
      <p class="axis">
        <span>{dates[0]}</span>
        <span>{dates.at(-1)} (UTC)</span>
      </p>
      <table>
        <thead>
          <tr>
            <th>{by === 'team' ? 'Team' : 'Model'}</th>
            <th>Turns</th>
            <th>Tokens</th>
            <th>Cost</th>
          </tr>
        </thead>
        <tbody>
          {all.map(({ name, rows }, index) => (
            <tr>
              <td>
                <i class={`swatch series-${Math.min(index, SERIES - 1)}`} /> {name}
              </td>
              <td>{sum(rows, ({ turns }) => turns).toLocaleString('en')}</td>
              <td>{compact.format(sum(rows, tokens))}</td>
              <td>{rows.some(({ costUsd }) => costUsd !== null) ? formatCost(sum(rows, dollars)) : 'no prices'}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
