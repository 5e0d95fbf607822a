/** What a turn can be found by in Temporal, with each attribute's type. */
export const searchAttributes = {
  PawlThread: 'KEYWORD',
  PawlStatus: 'KEYWORD',
  PawlErrorCode: 'KEYWORD',
  PawlModel: 'KEYWORD',
  PawlApprovalPending: 'BOOL',
} as const;

export type SearchValues = {
  [Name in keyof typeof searchAttributes]?: (typeof searchAttributes)[Name] extends 'BOOL' ? boolean : string;
};
