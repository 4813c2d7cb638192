import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { committedRows, project } from '../cli/project.js'
import { differences, strayFiles } from '../runtime/harness.js'
import { BACKENDS, flagsFor, SPILLING } from '../support/backends.js'
import { runUnderKills } from '../support/random-kills.js'
import { bankData } from './jobs/bank-books.js'

test.each([...BACKENDS, SPILLING])(
  'dozens of kills and rescales leave the output of a plain loop, on %j',
  { timeout: 600_000 },
  async (backend) => {
    const { files, books } = bankData(1)
    const cwd = project(files)
    const progress = new Set()
    await runUnderKills({
      cwd,
      job: join(import.meta.dirname, 'jobs/bank.ts'),
      seed: 1,
      kills: backend === SPILLING ? 8 : 18,
      args: flagsFor(backend),
      afterKill: () => progress.add(committedRows(join(cwd, 'out/so-far')).length),
    })
    for (const [name, rows] of Object.entries(books)) {
      const folder = join(cwd, 'out', name)
      expect(differences(committedRows(folder), rows), name).toEqual({ missing: [], extra: [] })
      expect(readdirSync(folder).filter((file) => file.endsWith('.staged'))).toEqual([])
    }
    expect(existsSync(join(cwd, '.weirflow/bank/late'))).toBe(false)
    expect(strayFiles(join(cwd, '.weirflow/bank'))).toEqual([])
    expect(progress.size, 'the kills were spread over the input').toBeGreaterThan(backend === SPILLING ? 1 : 5)
  },
)
