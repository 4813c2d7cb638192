/** Runs tasks with no more than `limit` under way at once, in the order given. */
export function limiter(limit: number): <T>(task: () => Promise<T>) => Promise<T> {
  const waiting: (() => void)[] = []
  let running = 0
  return async (task) => {
    if (running < limit) running++
    else await new Promise<void>((start) => waiting.push(start))
    try {
      return await task()
    } finally {
      const next = waiting.shift()
      if (next) next()
      else running--
    }
  }
}

/** As `Promise.all`, but it fails only once nothing is under way any more. */
export async function allSettledOrThrow<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises)
  return Promise.all(promises)
}

/** Acts on a few items at a time. After a failure it starts no more. */
export async function inParallel<T>(items: readonly T[], action: (item: T) => Promise<void>, lanes = 8): Promise<void> {
  const inTurn = limiter(lanes)
  let failed = false
  const act = async (item: T): Promise<void> => {
    try {
      if (!failed) await action(item)
    } catch (error) {
      failed = true
      throw error
    }
  }
  await allSettledOrThrow(items.map((item) => inTurn(() => act(item))))
}
