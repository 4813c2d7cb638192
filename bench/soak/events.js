// The soak's input. Users come and go, so state stays level only if it expires.
export const PER_SECOND = 10_000
export const WINDOW_MS = 10_000
export const VISITS = 100

/** Each user has `VISITS` events within ten seconds, and then none. @param {number} index */
export function eventAt(index) {
  const user = Math.floor(index / (1000 * VISITS)) * 1000 + ((index * 7919) % 1000)
  return {
    user: `user-${user}`,
    shop: index % 50,
    cents: (index * 31) % 997,
    at: Math.floor((index * 1000) / PER_SECOND),
  }
}
