import { EXIT } from './exit.js'
import { say } from './terminal.js'

/** npm and other launchers pass on a Ctrl-C that the terminal has already sent to the whole process group. */
const ECHO_MS = 300

/** The first Ctrl-C or SIGTERM calls `endGently`. Another Ctrl-C after it ends the process at once. */
export function onEndRequest(endGently: () => void, doing = 'Suspending the job.'): void {
  let requestedAt: number | undefined
  const onSignal = (signal: NodeJS.Signals): void => {
    if (requestedAt === undefined) {
      requestedAt = performance.now()
      say(`${doing}${signal === 'SIGINT' ? ' Press Ctrl-C again to end at once.' : ''}`)
      endGently()
    } else if (signal === 'SIGINT' && performance.now() - requestedAt > ECHO_MS) {
      say('Ended at once, without a last checkpoint.')
      process.exit(EXIT.interrupted)
    }
  }
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal)
}
