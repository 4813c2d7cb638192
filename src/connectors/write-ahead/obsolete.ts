import type { DestinationClient, Marker } from './destination.js'
import { lineageOf, parseWriter, type Start } from './state.js'

/** A run that this many later runs of its job have written after is taken to have no process left. */
const KEPT_RUNS = 10

/**
 * The writers whose markers nothing can need. A rewind shows by the newer markers of its family, so another family's
 * go only once its output has gone too. `markers` are oldest first, and the attempt has sent nothing yet.
 */
export async function findObsolete(
  markers: readonly Marker[],
  start: Start,
  client: Pick<DestinationClient<unknown>, 'isEmpty'>,
): Promise<string[]> {
  const { jobTag, family, runId } = lineageOf(start)
  const ofJob = markers.map(({ writer }) => ({ writer, ...parseWriter(writer) })).filter((own) => own.jobTag === jobTag)
  const newestFirst = new Set(ofJob.map((name) => name.runId).reverse())
  const unsent = start.restored.flatMap(({ pending }) => pending.map(({ writer }) => parseWriter(writer).runId))
  const kept = new Set([runId, ...unsent, ...[...newestFirst].slice(0, KEPT_RUNS)])
  const old = ofJob.filter((name) => !kept.has(name.runId))
  const isOutputGone = old.some((name) => name.family !== family) && (await client.isEmpty?.())
  return old.filter((name) => isOutputGone || name.family === family).map(({ writer }) => writer)
}
