import { createCopier } from '../codec/copy.js'
import type { ListState } from './list-state.js'

/** A list that belongs to a subtask rather than to a key. It is stored whole at every checkpoint. */
export class SubtaskList<T> implements ListState<T> {
  private readonly copy = createCopier()

  constructor(private values: T[]) {}

  add(value: T): void {
    this.values.push(this.copy(value))
  }

  get(): T[] {
    return this.values
  }

  peek(): readonly T[] {
    return this.values
  }

  set(values: Iterable<T>): void {
    this.values = Array.from(values, (value) => this.copy(value))
  }

  clear(): void {
    this.values = []
  }
}

export interface Placement {
  readonly subtask: number
  readonly parallelism: number
}

/** This subtask's share of things that must each go to exactly one. Given one for each subtask, it gets its own. */
export function dealtTo<T>(items: readonly T[], { subtask, parallelism }: Placement): T[] {
  return items.filter((_, index) => index % parallelism === subtask)
}

/** At the same parallelism each subtask keeps its own list; otherwise the elements are dealt out. */
export function splitShare<T>(lists: readonly T[][], placement: Placement): T[] {
  return lists.length === placement.parallelism ? lists[placement.subtask] : dealtTo(lists.flat(), placement)
}
