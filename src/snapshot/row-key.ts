import { type FlatKey, hashKey } from '../core/key.js'

/** A large list or map keeps its pages in rows of their own. No user's key starts like this. */
const PAGE_PREFIX = '\0p'

export function pageKey(owner: FlatKey, pageId: number): string {
  return `${PAGE_PREFIX}${pageId}${typeof owner === 'number' ? '#' : ':'}${owner}`
}

export function isPageKey(rowKey: FlatKey): rowKey is string {
  return typeof rowKey === 'string' && rowKey.startsWith(PAGE_PREFIX)
}

/** The user's key that a row belongs to. */
export function ownerOf(rowKey: FlatKey): FlatKey {
  if (!isPageKey(rowKey)) return rowKey
  const at = rowKey.search(/[#:]/)
  return rowKey[at] === '#' ? Number(rowKey.slice(at + 1)) : rowKey.slice(at + 1)
}

/** The unsigned hash that decides which subtask has the row. A page goes where its owner goes. */
export function routeOf(rowKey: FlatKey): number {
  return hashKey(ownerOf(rowKey)) >>> 0
}
