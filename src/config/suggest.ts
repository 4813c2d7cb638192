/** Edits that turn one text into the other: inserting, deleting, replacing, or swapping two neighbours. */
function editDistance(from: string, to: string): number {
  let older: number[] = []
  let previous = Array.from({ length: to.length + 1 }, (_, column) => column)
  for (let row = 1; row <= from.length; row++) {
    const current = [row]
    for (let column = 1; column <= to.length; column++) {
      const replaced = previous[column - 1] + (from[row - 1] === to[column - 1] ? 0 : 1)
      const swappable = row > 1 && from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1]
      const swapped = swappable ? older[column - 2] + 1 : replaced
      current.push(Math.min(replaced, swapped, previous[column] + 1, current[column - 1] + 1))
    }
    older = previous
    previous = current
  }
  return previous[to.length]
}

/** The candidate that `word` is most likely a misspelling of, if any is within `maxEdits`. */
export function closest(word: string, candidates: Iterable<string>, maxEdits: number): string | undefined {
  let best: string | undefined
  let allowed = maxEdits
  for (const candidate of candidates) {
    if (Math.abs(candidate.length - word.length) > allowed) continue
    const edits = editDistance(word.toLowerCase(), candidate.toLowerCase())
    if (edits > allowed) continue
    best = candidate
    allowed = edits - 1
  }
  return best
}
