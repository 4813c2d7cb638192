import { createCopier } from '../codec/copy.js'
import { Detacher } from '../codec/detach.js'
import type { ListState } from './list-state.js'

/** A list that belongs to a subtask rather than to a key. It is stored whole at every checkpoint. */
export class SubtaskList<T> implements ListState<T> {
  private readonly copy = createCopier()
  private readonly detacher = new Detacher()
  private lent = false

  constructor(private values: T[]) {}

  add(value: T): void {
    this.values.push(this.copy(value))
  }

  get(): T[] {
    if (!this.lent) this.detacher.lend(this.values)
    this.lent = true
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

  /** Call after each handler. */
  takeBack(): void {
    if (this.lent) this.detacher.takeBack()
    this.lent = false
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
