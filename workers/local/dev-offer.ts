// `pawl dev` has a warm worker, and a run that would set up the very same one can use it, and load none of its own.
import { createHash } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { textOrEmpty } from '../../sandbox/index.ts';
import { pawlHome } from '../../store/index.ts';
import { configFileOf } from '../config-file.ts';
import { isDevRunning, serverFiles } from './dev-server.ts';

interface DevOffer {
  /** Of its API. */
  url: string;
  slots: number;
  fingerprint: string;
}

/** What differs between two terminals of one user, and has no part in a turn. */
const OF_THE_TERMINAL =
  /^(_|(OLD)?PWD|INIT_CWD|SHLVL|LINES|COLUMNS|TRACEPARENT|(NO_|FORCE_)?COLOR(TERM)?|WINDOWID|STY|GPG_TTY|SSH_(TTY|CLIENT|CONNECTION)|XDG_SESSION_ID|(TERM|TMUX|ZELLIJ|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|VTE_|WT_|VSCODE_|STARSHIP_|ATUIN_|POSH_|_?P9K_).*)$/;

/** Of all that a worker is made from: this installation of pawl, the configuration file and the environment. */
export function fingerprintOfSetup(env: NodeJS.ProcessEnv, config: string | undefined): string {
  const file = configFileOf(env, config);
  const variables = Object.keys(env).filter((name) => !OF_THE_TERMINAL.test(name));
  const setup = [import.meta.url, file, textOrEmpty(file), variables.sort().map((name) => [name, env[name]])];
  return createHash('sha256').update(JSON.stringify(setup)).digest('hex');
}

/** Returns a function that withdraws it. */
export function makeOffer(env: NodeJS.ProcessEnv, offer: DevOffer): () => void {
  const { devOffer } = serverFiles(pawlHome(env));
  writeFileSync(devOffer, JSON.stringify(offer), { mode: 0o600 });
  return () => rmSync(devOffer, { force: true });
}

/** That of a running `pawl dev`. */
export function findOffer(env: NodeJS.ProcessEnv): DevOffer | undefined {
  const text = textOrEmpty(serverFiles(pawlHome(env)).devOffer);
  return text && isDevRunning(env) ? (JSON.parse(text) as DevOffer) : undefined;
}
