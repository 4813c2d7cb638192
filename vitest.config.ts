import { tmpdir, userInfo } from 'node:os'
import { join } from 'node:path'
import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    testTimeout: 60_000,
    // By default one core is left free, which on two cores doubles the time.
    maxWorkers: '100%',
    // The tests' jobs stay out of the user's own `weirflow list`.
    env: { XDG_STATE_HOME: join(tmpdir(), `weirflow-tests-${userInfo().uid}`) },
    // The built package is loaded by Node itself, as users load it.
    server: { deps: { external: [/\/dist\//] } },
  },
})
