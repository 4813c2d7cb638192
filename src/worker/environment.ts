import type { Plan, PlanNode } from '../api/plan.js'
import type { Clock } from '../core/clock.js'
import type { Counters } from '../operators/operator.js'
import type { Placement } from '../state/operator-state.js'
import type { DataMessage, Deployment } from '../transport/messages.js'
import type { LocalFiles } from './local-files.js'
import type { RestoredState } from './restored-state.js'
import type { Task } from './task.js'
import type { WorkerCheckpoint } from './worker-checkpoint.js'

/** What a worker gives its tasks. */
export interface Environment extends Placement {
  readonly plan: Plan
  readonly deployment: Deployment
  readonly clock: Clock
  readonly restored: RestoredState
  /** Aborted when the worker stops. */
  readonly signal: AbortSignal
  /** Asks the manager for a checkpoint, unless it has triggered one since `afterId`. */
  requestCheckpoint(afterId: number): void
  readonly localFiles: LocalFiles
  /** This worker's subtask of the node's chain. Not to be called from a task's constructor. */
  taskOf(node: PlanNode): Task
  countersOf(node: PlanNode): Counters
  send(subtask: number, message: DataMessage): void
  /** This worker's part of a checkpoint, unless that has been aborted. */
  checkpoint(checkpointId: number): WorkerCheckpoint | undefined
  /** Asks for a turn, because something that a task was waiting for has happened. */
  wake(): void
  /** Fails the attempt. */
  fail(error: unknown): void
}
