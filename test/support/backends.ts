/** The state backends that the contract tests run on. */
export const BACKENDS = [
  { backend: 'hashmap' },
  // So little memory that rows keep leaving the table and coming back.
  { backend: 'rocksdb', memory: 64 * 1024 },
] as const

/** With so little memory, `hashmap` spills all but a few rows of each subtask to its local files. */
export const SPILLING = { backend: 'hashmap', memory: 1024 } as const

/** Those on which rows keep leaving memory. */
export const OUTGROWING = [BACKENDS[1], SPILLING]

/** One of them, as the command line takes it. */
export function flagsFor({ backend, memory }: { backend: string; memory?: number }) {
  const keys = [`state.backend.type=${backend}`, ...(memory ? [`taskmanager.memory.managed.size=${memory}`] : [])]
  return keys.flatMap((key) => ['-D', key])
}
