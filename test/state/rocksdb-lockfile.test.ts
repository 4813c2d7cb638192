import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ROOT } from '../cli/project.js'

test('the lock file lets npm install the RocksDB binding on Node 20', () => {
  const { packages } = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8'))
  const names = Object.keys(packages).filter((name) => /@harperfast\/rocksdb-js[^/]*$/.test(name))
  expect(names.length).toBeGreaterThan(1)
  expect(
    names.filter((name) => packages[name].engines),
    'Delete "engines" from these entries of package-lock.json. The binding runs on Node 20 but declares 22, so npm would silently skip its binary',
  ).toEqual([])
})
