const OPENING = Date.parse('2025-03-03T09:00:00Z')
const SHOPS = ['bakery', 'bookshop', 'florist', 'grocer', 'hardware', 'toyshop']

/** The same orders every time, `gapMs` apart, and each up to 4 seconds out of order. */
export function* madeUpOrders({ count, gapMs }) {
  let seed = 1
  const below = (bound) => {
    seed = (seed * 48_271) % 2_147_483_647
    return seed % bound
  }
  for (let id = 1; id <= count; id++) {
    yield {
      id,
      shopId: SHOPS[below(SHOPS.length)],
      placedAt: new Date(OPENING + 4000 + id * gapMs - below(4000)).toISOString(),
      status: below(10) === 0 ? 'canceled' : 'paid',
      cents: 100 + below(9900),
    }
  }
}
