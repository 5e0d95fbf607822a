/** The style sheet of the HTML report, which the console's builds on. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --well: #f3f4f7; --line: #dfe2e8; --text: #1c2128; --dim: #59636e;
  --good: #17733a; --bad: #c22533; --warn: #8a5a00; --blue: #1f5fd0; --violet: #7a3fcf; --teal: #0b6f78;
  --sampling: #5b8def; --tool: #2fae85; --waiting: #e8a72c;
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1116; --card: #171b22; --well: #1f242d; --line: #2e3540; --text: #e4e9f0; --dim: #9aa5b2;
    --good: #5bd283; --bad: #ff8585; --warn: #e9b949; --blue: #7db2ff; --violet: #c9a2ff; --teal: #55d3dc;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 76rem; margin: 0 auto; padding: 1.5rem 1.25rem 4rem; background: var(--page); color: var(--text);
  font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
.completed { --status: var(--good); } .failed { --status: var(--bad); }
.aborted { --status: var(--warn); } .running { --status: var(--blue); }
h1 { margin: 0; font-size: 1.45rem; line-height: 1.3; }
h2 { margin: 0 0 .5rem; font-size: 1.05rem; }
p { margin: .4rem 0; }
a { color: var(--blue); text-decoration: none; } a:hover { text-decoration: underline; }
nav { display: flex; gap: 1rem; margin-top: .3rem; }
section { margin-top: 1.1rem; }
summary, label { cursor: pointer; }
pre, .code { font: 12.5px/1.55 var(--mono); }
pre {
  max-height: 30rem; margin: .3rem 0; padding: .5rem .7rem; overflow: auto; border-radius: 6px;
  background: var(--well); white-space: pre-wrap;
}
pre.prose { padding: 0; background: none; font: inherit; }
.command { user-select: all; }
.card, .file { border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
section.card { padding: .9rem 1.1rem; }
#outcome { border-left: 4px solid var(--status); } #outcome h2, .status { color: var(--status); }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .25rem 1.2rem; margin: .7rem 0; }
dd, dd pre, dd p, .facts { margin: 0; }
#facts summary { margin-top: .4rem; }
dt, .dim, .plain, .took, label { color: var(--dim); }
.good { color: var(--good); } .bad { color: var(--bad); } .warn { color: var(--warn); }
.transport { color: var(--blue); } .escalation { color: var(--violet); } .corrective { color: var(--teal); }
.tag {
  padding: .1rem .5rem; border-radius: 1rem; background: color-mix(in srgb, currentColor 12%, transparent);
  font-size: 12px; font-weight: 600; white-space: nowrap;
}
#timeline { display: grid; grid-template-columns: minmax(0, 1fr) auto; } #timeline .card { grid-column: 1 / -1; }
#timeline:has(> label :checked) .routine { display: none; }
.overview { padding: .6rem .9rem .6rem 3.4rem; }
.row, .lane { display: grid; grid-template-columns: minmax(0, 1fr) 4.2rem 36%; gap: .7rem; align-items: center; }
.row { position: relative; padding: .15rem 0; }
.row:hover { background: var(--well); }
summary.row::before { content: '\\203A'; position: absolute; top: .15rem; left: -.7rem; color: var(--dim); }
[open] > summary.row::before { rotate: 90deg; }
.what:only-child { grid-column: 1 / -1; }
.took { font-size: 12px; font-variant-numeric: tabular-nums; text-align: right; white-space: nowrap; }
svg.bars { width: 100%; height: 10px; border-radius: 2px; background: var(--well); }
.sampling { fill: var(--sampling); } .tool { fill: var(--tool); } .waiting { fill: var(--waiting); }
ol { margin: 0; padding: 0; list-style: none; }
.step {
  display: grid; grid-template-columns: 3.4rem minmax(0, 1fr); padding: .3rem .9rem .3rem 0;
  border-top: 1px solid var(--line); content-visibility: auto; contain-intrinsic-size: auto 3.3rem;
}
.step > a { padding: .25rem 1rem 0 0; color: var(--dim); font-size: 12px; text-align: right; white-space: nowrap; }
.step:target { box-shadow: inset 3px 0 var(--blue); }
.file { margin-top: .6rem; overflow: hidden; }
.file summary { padding: .45rem .8rem; }
.file pre { max-height: none; margin: 0; padding: 0; border-top: 1px solid var(--line); border-radius: 0; background: none; }
.file pre span { display: block; padding: 0 .8rem; }
.added { background: color-mix(in srgb, var(--good) 14%, transparent); }
.removed { background: color-mix(in srgb, var(--bad) 14%, transparent); }
.hunk { background: var(--well); color: var(--dim); }
@media (min-width: 60rem) { .facts { grid-template-columns: repeat(2, max-content minmax(0, 1fr)); } }
@media (max-width: 44rem) {
  body { padding: 1rem .6rem; }
  .overview { padding-left: 2.9rem; } .step { grid-template-columns: 2.9rem minmax(0, 1fr); }
  .row, .lane { grid-template-columns: minmax(0, 1fr) auto; gap: 0 .5rem; }
  svg.bars { grid-column: 1 / -1; height: 5px; }
}
`;
