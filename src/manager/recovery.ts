import { type ErrorKind, StreamError } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import { createRestartStrategy, type RestartStrategy } from './restart-strategy.js'

/** The others come back the same however often the job is restarted. */
export const CURABLE: readonly ErrorKind[] = ['user-code', 'outage']
const MAX_FAILURES_WITHOUT_PROGRESS = 3

/** Decides, with no I/O, whether a failed job starts again. */
export class Recovery {
  private readonly strategy: RestartStrategy
  private failuresWithoutProgress = 0

  constructor(
    private readonly settings: Pick<Settings, 'restart' | 'restartChosen'>,
    random: () => number,
  ) {
    this.strategy = createRestartStrategy(settings.restart, random)
  }

  /** A checkpoint has completed beyond the one that the attempt started from. */
  onProgress(): void {
    this.failuresWithoutProgress = 0
  }

  /** Returns the delay before the next attempt, or throws the error that ends the job. */
  onFailure(error: StreamError, nowMs: number): number {
    if (!CURABLE.includes(error.kind)) throw error
    const counted = error.kind === 'user-code' && !this.settings.restartChosen
    if (counted && ++this.failuresWithoutProgress >= MAX_FAILURES_WITHOUT_PROGRESS) {
      throw new StreamError(
        error.kind,
        `${error.message}\nThe job has failed ${MAX_FAILURES_WITHOUT_PROGRESS} times with no progress. Mend the code and run it again: it resumes from its last checkpoint.`,
        { cause: error.cause, operator: error.operator },
      )
    }
    const restart = this.strategy.onFailure(nowMs)
    if (!restart) throw error
    return restart.delayMs
  }
}
