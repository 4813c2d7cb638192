/** The state backends that the contract tests run on. */
export const BACKENDS = [
  { backend: 'hashmap' },
  // So little memory that rows keep leaving the table and coming back.
  { backend: 'rocksdb', memory: 64 * 1024 },
] as const
