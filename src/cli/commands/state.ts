import { once } from 'node:events'
import { toJsonLine } from '../../connectors/json-line.js'
import { readStateBatches } from '../../manager/inspect/dump.js'
import { printable } from '../terminal.js'

export async function dumpCommand(snapshot: string, flags: { operator?: string; key?: string }): Promise<void> {
  for await (const batch of readStateBatches(snapshot, flags)) {
    // Its escapes are JSON's own, so the lines still parse to the same values.
    const lines = printable(batch.map((entry) => `${toJsonLine(entry)}\n`).join(''))
    if (!process.stdout.write(lines)) await once(process.stdout, 'drain')
  }
}
