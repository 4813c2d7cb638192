/** The state backends that the contract tests run on. */
export const BACKENDS = [{ backend: 'hashmap' }] as const
