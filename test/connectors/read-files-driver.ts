import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import { readFiles } from '../../src/connectors/files/index.js'
import { systemClock } from '../../src/core/clock.js'

/** Makes a folder with these files, and works in it until the test ends. */
export function inFolder(files = {}) {
  const before = process.cwd()
  const folder = mkdtempSync(join(tmpdir(), 'weirflow-read-'))
  process.chdir(folder)
  onTestFinished(() => {
    process.chdir(before)
    rmSync(folder, { recursive: true })
  })
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, content)
  }
  return folder
}

export const stored = (value) => JSON.parse(JSON.stringify(value))

export function collector() {
  const records = []
  const rejected = []
  return { records, rejected, emit: (record) => records.push(record), reject: (row) => rejected.push(row) }
}

/** Reads until the split ends or has nothing for now, or until `count` more rows have come. */
export async function pull(reader, output, count = Number.POSITIVE_INFINITY) {
  const seen = () => output.records.length + output.rejected.length
  const goal = seen() + count
  while (seen() < goal) {
    const result = reader.read(output, Math.min(1000, goal - seen()))
    if (result instanceof Promise) await result
    else if (result !== 'more') return result
  }
  return 'more'
}

export const open = (source, split, position?, clock = systemClock) => source.open(stored(split), position, { clock })

/** Reads every split in order, closing and reopening its reader after each `reopenEvery` rows. */
export async function readAll(source, { parallelism = 1, reopenEvery = Number.POSITIVE_INFINITY } = {}) {
  const output = collector()
  const splits = await source.discover({ parallelism, known: [] })
  for (const split of splits) {
    let position: unknown
    for (let result = 'more'; result !== 'end'; ) {
      const reader = await open(source, split, position)
      try {
        result = await pull(reader, output, reopenEvery)
        position = stored(reader.position())
      } finally {
        await reader.close()
      }
    }
  }
  return { ...output, splits }
}

export function readContent(name, content, options = {}, driving = {}) {
  inFolder({ [name]: content })
  return readAll(readFiles(name, options), driving)
}
