/** Loaded by a job under test: it makes the process die or freeze at a chosen request to the broker. */
import { Connection } from '@platformatic/kafka'

const API_KEYS = { AddPartitionsToTxn: 24, Produce: 0, EndTxn: 26 }

export interface Fault {
  request: keyof typeof API_KEYS
  /** After the request, the broker has acted on it and its reply is lost. */
  when: 'before' | 'after'
  signal: 'SIGKILL' | 'SIGSTOP'
}

export function injectFault(): void {
  let fault: Fault | null = JSON.parse(process.env.KAFKA_FAULT ?? 'null')
  const { send } = Connection.prototype
  Connection.prototype.send = function (apiKey, ...rest) {
    if (!fault || apiKey !== API_KEYS[fault.request]) return send.call(this, apiKey, ...rest)
    const { when, signal } = fault
    fault = null
    const strike = () => {
      process.getBuiltinModule('node:fs').writeSync(2, 'struck\n')
      process.kill(process.pid, signal)
    }
    if (when === 'before') strike()
    const callback = rest.pop()
    return send.call(this, apiKey, ...rest, (...reply) => {
      if (when === 'after') strike()
      callback(...reply)
    })
  }
}
