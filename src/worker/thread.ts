/** The entry point of a worker thread. It imports the job once, and runs a worker for each attempt. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { planOfExport } from '../api/job.js'
import { systemClock } from '../core/clock.js'
import { toStreamError } from '../core/errors.js'
import { openStorage } from '../storage/open.js'
import { carryingErrors, type ToManager, type ToWorker } from '../transport/messages.js'
import { threadPort } from '../transport/port.js'
import { borrowStorage } from '../transport/shared-storage.js'
import { type CompiledJob, importJobModule } from './import-job.js'
import { Worker } from './worker.js'

export interface ThreadOrder {
  readonly control: MessagePort
  readonly peers: readonly (MessagePort | undefined)[]
  readonly location: string
  readonly hardLinks: boolean
  /** Present where the storage lives in the manager's memory. */
  readonly storagePort: MessagePort | undefined
}

const compiled = workerData as CompiledJob
const loaded = importJobModule(compiled).then((exported) => planOfExport(exported, compiled.path))
loaded.catch(() => {})

parentPort?.on('message', async ({ control: controlPort, peers, location, hardLinks, storagePort }: ThreadOrder) => {
  const control = carryingErrors(threadPort<ToWorker, ToManager>(controlPort))
  try {
    new Worker({
      plan: await loaded,
      clock: systemClock,
      storage: storagePort ? borrowStorage(location, threadPort(storagePort)) : openStorage(location, { hardLinks }),
      control,
      peers: peers.map((port) => port && threadPort(port)),
    })
  } catch (error) {
    control.send({ kind: 'failed', error: toStreamError(error, 'invalid-job') })
    control.send({ kind: 'closed', error: undefined })
  }
})
