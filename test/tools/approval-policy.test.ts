import { afterAttempt, beforeAttempt } from '../../tools/approval-policy.ts';

const rights = ({ approval, sandbox = 'workspace-write', maxSandbox = 'danger-full-access' }) => ({
  settings: { approval, sandbox },
  limits: { maxSandbox },
});

test.each([
  ['every condition holds', {}, 'unsandboxed'],
  ['the policy is always', { approval: 'always' }, 'unsandboxed'],
  ['only the sandboxed attempt was approved', { granted: { type: 'run' } }, 'unsandboxed'],
  ['the network denied it', { blockedHosts: ['a.test:443'], maxSandbox: 'workspace-write' }, 'network'],
  ['the failure was no denial', { outcome: 'failed' }, undefined],
  ['it timed out', { outcome: 'timedOut' }, undefined],
  ['the tool does not escalate', { escalates: false }, undefined],
  ['the policy is never', { approval: 'never' }, undefined],
  ['the policy is on-request', { approval: 'on-request' }, undefined],
  ['the worker allows no unsandboxed run', { maxSandbox: 'workspace-write' }, undefined],
  ['there was no sandbox', { sandbox: 'danger-full-access' }, undefined],
  ['it was escalated before', { granted: { type: 'unsandboxed' } }, undefined],
  [
    'it was given a host before',
    { granted: { type: 'network', hosts: ['a.test'] }, blockedHosts: ['b.test'] },
    undefined,
  ],
])(
  'after an attempt where %s',
  (_, { outcome = 'denied', escalates = true, blockedHosts, granted, ...rest }, grant) => {
    const request = afterAttempt(rights({ approval: 'on-failure', ...rest }), {
      tool: { escalates },
      result: { outcome, blockedHosts },
      granted,
    });
    expect(request.grant?.type).toBe(grant);
  },
);

test.each([
  ['a plain call', {}, [undefined, undefined, undefined, 'run']],
  ['an allowed command', { isAllowed: true }, [undefined, undefined, undefined, undefined]],
  ['a read-only tool', { readOnly: true }, [undefined, undefined, undefined, undefined]],
  [
    'a request to leave the sandbox',
    { intent: { escalation: 'Needed.' } },
    ['refused', 'unsandboxed', 'unsandboxed', 'unsandboxed'],
  ],
  [
    'one for an allowed command',
    { intent: { escalation: '' }, isAllowed: true },
    ['refused', 'unsandboxed', 'unsandboxed', 'unsandboxed'],
  ],
  [
    'one that the worker forbids',
    { intent: { escalation: '' }, maxSandbox: 'workspace-write' },
    ['refused', 'refused', 'refused', 'refused'],
  ],
  ['a call that a hook asks about', { hookAsks: 'Sure?', isAllowed: true }, ['refused', 'run', 'run', 'run']],
])('before %s, under each policy', (_, { maxSandbox, ...call }, expected) => {
  const needs = ['never', 'on-request', 'on-failure', 'always'].map((approval) =>
    beforeAttempt(rights({ approval, maxSandbox }), { intent: {}, ...call }),
  );
  expect(needs.map((need) => (need.type === 'refuse' ? 'refused' : need.grant?.type))).toEqual(expected);
});
