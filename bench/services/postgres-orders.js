export const COLUMNS = 'id bigint, shop_id text, cents int, paid boolean, placed_at timestamptz'

/** @param {number} index */
export function orderAt(index) {
  return {
    id: index,
    shopId: `shop-${index % 1000}`,
    cents: (index * 7919) % 100_000,
    paid: index % 10 !== 0,
    placedAt: 1_767_225_600_000 + 13 * index,
  }
}
