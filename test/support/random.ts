export { Random } from '../../src/testing/random.js'

export const range = (length: number) => Array.from({ length }, (_, index) => index)

/** `SEEDS=500 npx vitest run test/state` searches further than the few seeds of an ordinary run. */
export const seeds = (usual: number) => range(Number(process.env.SEEDS ?? usual))
