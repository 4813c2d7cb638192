import type { SinkNode } from '../api/plan.js'
import { specialize } from '../codec/generate.js'
import type { Barrier } from '../core/barrier.js'
import { blameConnector, type StreamError } from '../core/errors.js'
import type { Push } from '../core/frame.js'
import type { SinkWriter } from '../core/sink.js'
import type { Counters } from '../operators/operator.js'
import type { LocalState } from '../snapshot/reader.js'
import { dealtTo } from '../state/operator-state.js'
import type { Environment } from './environment.js'

type Writer = SinkWriter<unknown, unknown>

function writeLoop(writer: Writer, counters: Counters, blamed: (error: unknown) => StreamError): Push {
  return (record) => {
    counters.records++
    try {
      writer.write(record)
    } catch (error) {
      throw blamed(error)
    }
  }
}

/** The states that a sink's subtasks stored. One without a `snapshot` has none. */
export function sinkStates(locals: readonly LocalState[] = []): unknown[] {
  return locals.flatMap(({ state }) => (state === undefined ? [] : [state]))
}

/** Drives one subtask's writer, and names the sink in its errors. */
export class SinkRunner {
  readonly push: Push
  private readonly counters: Counters

  private constructor(
    readonly node: SinkNode,
    private readonly writer: Writer,
    environment: Environment,
  ) {
    this.counters = environment.countersOf(node)
    this.push = specialize(writeLoop)(writer, this.counters, (error) => blameConnector(error, node.name))
  }

  static async open(
    node: SinkNode,
    locals: readonly LocalState[] | undefined,
    environment: Environment,
  ): Promise<SinkRunner> {
    const { subtask, parallelism, clock, deployment } = environment
    const { run, jobDirectory } = deployment
    const restored = sinkStates(locals)
    const inherited = dealtTo(restored, environment)
    try {
      const context = {
        sinkId: node.description.id,
        subtask,
        parallelism,
        clock,
        run,
        jobDirectory,
        restored,
        inherited,
      }
      return new SinkRunner(node, await node.sink.open(context), environment)
    } catch (error) {
      throw blameConnector(error, node.name)
    }
  }

  /** A promise if the sink wants no more records for now. */
  pressure(): Promise<unknown> | undefined {
    try {
      const wait = this.writer.ready?.()
      return wait && this.blaming(() => wait)
    } catch (error) {
      throw blameConnector(error, this.node.name)
    }
  }

  snapshot({ checkpointId, purpose }: Barrier): Promise<LocalState> {
    const counters = { ...this.counters }
    return this.blaming(async () => ({
      counters,
      state: await this.writer.snapshot?.({ checkpointId, flush: purpose !== 'checkpoint' }),
    }))
  }

  commit(checkpointId: number): Promise<void> {
    return this.blaming(() => this.writer.commit?.(checkpointId))
  }

  close(): Promise<void> {
    return this.blaming(() => this.writer.close?.())
  }

  private async blaming<T>(action: () => T | Promise<T>): Promise<T> {
    try {
      return await action()
    } catch (error) {
      throw blameConnector(error, this.node.name)
    }
  }
}
