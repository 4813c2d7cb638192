import { mergeConfig } from 'vitest/config'
import { BaseSequencer, type TestSpecification } from 'vitest/node'
import base from '../../vitest.config.js'

const isLong = ({ moduleId }: TestSpecification) => Number(/(kills|kafka)[^/]*$/.test(moduleId))

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return files.toSorted((a, b) => isLong(b) - isLong(a))
  }
}

// Each file has servers of its own, and spends much of its time waiting for them.
export default mergeConfig(base, {
  // The Kubernetes tests need a network namespace of their own, and so a command of their own.
  test: {
    exclude: ['test/services/kubernetes/**'],
    maxWorkers: 4,
    hookTimeout: 120_000,
    sequence: { sequencer: LongestFirst },
  },
})
