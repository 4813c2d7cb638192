/**
 * Which segments a snapshot reuses, and which rows it writes again so that the others can go.
 *
 * Each row carries a version: the number of the segment that first took its present content. A snapshot is a list of
 * layers, and a layer holds the rows with versions above the previous layer's `upTo`, up to its own. So a snapshot that
 * keeps a prefix of its base's layers is whole once it writes every row with a later version, whatever became of the
 * checkpoints in between. The `floor` is the other end: rows at or below it are moved to a new version, after which
 * no snapshot needs a segment that holds nothing above it, nor the deletions recorded there.
 */
import type { BlockRef } from '../../snapshot/model.js'

export interface Segment {
  readonly maxVersion: number
  readonly sizeBytes: number
  readonly ref: Promise<BlockRef>
}

export interface Layer {
  readonly upTo: number
  readonly segments: readonly Segment[]
}

export interface TableFigures {
  readonly floor: number
  readonly latestVersion: number
  /** The stored size and number of the rows that are not deleted, as of the last snapshot. */
  readonly liveBytes: number
  readonly liveRows: number
  readonly rowCount: number
  readonly storedRows: number
  readonly changedRows: number
}

export interface SnapshotPlan {
  readonly kept: readonly Layer[]
  readonly floor: number
  /** Rows with a later version are written again. */
  readonly keptUpTo: number
}

/** Compaction starts here, which leaves it room to keep stored bytes under twice the live ones. */
export const MAX_STORED_RATIO = 1.6
const LAYERS_PER_MERGE = 8
/** A layer of this size is worth its file. */
const LARGE_LAYER_BYTES = 4 * 2 ** 20

function bytesOf(layer: Layer): number {
  return layer.segments.reduce((sum, segment) => sum + segment.sizeBytes, 0)
}

function above(floor: number, layers: readonly Layer[]): Layer[] {
  return layers
    .map(({ upTo, segments }) => ({ upTo, segments: segments.filter((segment) => segment.maxVersion > floor) }))
    .filter((layer) => layer.segments.length > 0)
}

/** Gives up the oldest segments, as many as should hold the excess garbage. */
function raisedFloor(layers: readonly Layer[], figures: TableFigures): number {
  const { liveBytes, liveRows, changedRows } = figures
  const rowBytes = liveRows > 0 ? liveBytes / liveRows : 0
  const storedAfter = layers.reduce((sum, layer) => sum + bytesOf(layer), changedRows * rowBytes)
  const liveAfter = liveBytes + (figures.rowCount - figures.storedRows) * rowBytes
  let toDrop = (storedAfter - MAX_STORED_RATIO * liveAfter) / (1 - liveAfter / storedAfter)
  let { floor } = figures
  if (storedAfter <= MAX_STORED_RATIO * liveAfter) return floor
  for (const segment of layers.flatMap((layer) => layer.segments)) {
    if (toDrop <= 0) break
    floor = Math.max(floor, segment.maxVersion)
    toDrop -= segment.sizeBytes
  }
  return floor
}

/**
 * Where the newest layers begin that should be merged, or their number if none should. That is once there are several
 * small ones of like size, so that the number of files levels off.
 */
export function smallTailStart(sizes: readonly number[], largeBytes: number): number {
  let start = sizes.length
  for (let tailBytes = 0; start > 0; start--) {
    const bytes = sizes[start - 1]
    if (bytes >= largeBytes || (tailBytes > 0 && bytes > 2 * tailBytes)) break
    tailBytes += bytes
  }
  return sizes.length - start >= LAYERS_PER_MERGE ? start : sizes.length
}

export function planSnapshot(base: readonly Layer[] | undefined, figures: TableFigures): SnapshotPlan {
  const floor = base ? raisedFloor(above(figures.floor, base), figures) : figures.latestVersion
  const layers = above(floor, base ?? [])
  const kept = layers.slice(0, smallTailStart(layers.map(bytesOf), LARGE_LAYER_BYTES))
  // With nothing kept, no deletion needs recording any more.
  if (kept.length === 0) return { kept, floor: figures.latestVersion, keptUpTo: figures.latestVersion }
  return { kept, floor, keptUpTo: kept[kept.length - 1].upTo }
}
