const WINDOW_MS = 10 * 60_000

/** The rows that job.ts must write, worked out with no engine. */
export function revenueOf(orders) {
  const rows = new Map()
  for (const { shopId, placedAt, status, cents } of orders) {
    if (status !== 'paid') continue
    const start = Math.floor(Date.parse(placedAt) / WINDOW_MS) * WINDOW_MS
    const id = `${shopId} ${start}`
    if (!rows.has(id)) rows.set(id, { key: shopId, start, end: start + WINDOW_MS, orders: 0, cents: 0 })
    rows.get(id).orders += 1
    rows.get(id).cents += cents
  }
  return [...rows.values()]
}
