/** First in, first out. An array's own `shift` takes time in proportion to its length once that is large. */
export class Queue<T> {
  private items: T[] = []
  private reversed: T[] = []

  push(item: T): void {
    this.items.push(item)
  }

  shift(): T | undefined {
    if (this.reversed.length === 0 && this.items.length > 0) {
      this.reversed = this.items.reverse()
      this.items = []
    }
    return this.reversed.pop()
  }
}
