import { join } from 'node:path'
import { expect, it } from 'vitest'
import { launch, ROOT } from '../cli/project.js'

it('the published types infer what they should, and refuse what they should', async () => {
  const compiler = join(ROOT, 'node_modules/typescript/bin/tsc')
  const { ended } = launch(process.execPath, [compiler], { cwd: join(ROOT, 'test/types') })
  expect(await ended).toMatchObject({ stdout: '', code: 0 })
})
