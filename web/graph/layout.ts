/** Places a job's chains in layers, each after those that it reads. */

interface Size {
  readonly width: number
  readonly height: number
}

export interface Layout extends Size {
  /** By chain. */
  readonly boxes: readonly (Size & { readonly left: number; readonly top: number })[]
  readonly edges: readonly {
    readonly from: number
    readonly to: number
    readonly input: number
    readonly path: string
  }[]
}

/** A chain, or a gap that an edge passes through. `along` is the way of the flow. */
interface Slot {
  readonly layer: number
  readonly along: number
  readonly across: number
  readonly before: Slot[]
  centre: number
}

const MARGIN = 16
const GAP_ACROSS = 14

/** `inputs` gives the chains that each reads, which come before it. */
export function layOut(inputs: readonly (readonly number[])[], sizes: readonly Size[], flow: 'right' | 'down'): Layout {
  const [along, across] = flow === 'right' ? (['width', 'height'] as const) : (['height', 'width'] as const)
  const gapAlong = flow === 'right' ? 56 : 30
  const layers: Slot[][] = []
  const add = (slot: Omit<Slot, 'centre'>): Slot => {
    layers[slot.layer] ??= []
    layers[slot.layer].push({ ...slot, centre: 0 })
    return layers[slot.layer].at(-1) as Slot
  }
  const slots: Slot[] = []
  const routes = inputs.flatMap((sources, to) => {
    const layer = Math.max(0, ...sources.map((from) => slots[from].layer + 1))
    const slot = add({ layer, along: sizes[to][along], across: sizes[to][across], before: [] })
    slots.push(slot)
    return sources.map((from, input) => {
      const via = [slots[from]]
      for (let passed = slots[from].layer + 1; passed < layer; passed++)
        via.push(add({ layer: passed, along: 0, across: 0, before: via.slice(-1) }))
      slot.before.push(...via.slice(-1))
      return { from, to, input, via: [...via, slot] }
    })
  })

  const breadthOf = (layer: readonly Slot[]): number =>
    layer.reduce((sum, slot) => sum + slot.across + GAP_ACROSS, -GAP_ACROSS)
  const breadth = Math.max(0, ...layers.map(breadthOf))
  const starts: number[] = []
  const depths = layers.map((layer) => Math.max(...layer.map((slot) => slot.along)))
  for (const [index, layer] of layers.entries()) {
    starts.push(index === 0 ? MARGIN : starts[index - 1] + depths[index - 1] + gapAlong)
    // Near what it reads, so that few edges cross.
    const wish = ({ before }: Slot): number => before.reduce((sum, { centre }) => sum + centre / before.length, 0)
    layer.sort((a, b) => wish(a) - wish(b))
    let free = MARGIN
    for (const [place, slot] of layer.entries()) {
      const last = MARGIN + breadth - breadthOf(layer.slice(place))
      const wanted =
        index === 0
          ? (breadth - breadthOf(layer)) / 2 + MARGIN
          : wish(slot) - breadthOf(layer.filter((other) => wish(other) === wish(slot))) / 2
      const start = Math.max(free, Math.min(wanted, last))
      slot.centre = start + slot.across / 2
      free = start + slot.across + GAP_ACROSS
    }
  }

  const point = (distance: number, centre: number): string =>
    flow === 'right' ? `${distance} ${centre}` : `${centre} ${distance}`
  const hop = (from: Slot, to: Slot): string => {
    const bend = starts[to.layer] - gapAlong / 2
    const [leaves, arrives] = [starts[to.layer] - gapAlong, starts[to.layer] - 7]
    return `L${point(leaves, from.centre)}C${point(bend, from.centre)} ${point(bend - 4, to.centre)} ${point(arrives, to.centre)}`
  }
  const length = (starts.at(-1) ?? 0) + (depths.at(-1) ?? 0) + MARGIN
  return {
    width: flow === 'right' ? length : breadth + 2 * MARGIN,
    height: flow === 'right' ? breadth + 2 * MARGIN : length,
    boxes: slots.map(({ layer, centre, across: size }, chain) => {
      const corner = [starts[layer], centre - size / 2]
      const [left, top] = flow === 'right' ? corner : corner.reverse()
      return { ...sizes[chain], left, top }
    }),
    edges: routes.map(({ via, ...edge }) => {
      const hops = via.slice(1).map((slot, index) => hop(via[index], slot))
      return { ...edge, path: `M${point(starts[via[0].layer] + via[0].along, via[0].centre)}${hops.join('')}` }
    }),
  }
}
