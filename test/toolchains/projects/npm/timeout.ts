import ms from 'ms';

export const timeout = (): number => ms('41s');
