import { isAbsolute } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { MessageChannel } from 'node:worker_threads'
import { epochPath } from '../../checkpoint/layout.js'
import { deferred } from '../../core/deferred.js'
import { messageOf, StreamError, toStreamError } from '../../core/errors.js'
import type { StateSettings } from '../../core/settings.js'
import { openStorage } from '../../storage/open.js'
import type { Deployment, ToManager } from '../../transport/messages.js'
import { dial, type LinkAccess } from '../../transport/network/connections.js'
import { NetworkLink } from '../../transport/network/link.js'
import type { FromPeers, ToPeers } from '../../transport/network/remote-peers.js'
import { type Port, threadPort } from '../../transport/port.js'
import { toWire } from '../../transport/wire-error.js'
import { LocalFiles } from '../../worker/local-files.js'
import type { ThreadHost, WorkerLink } from '../hosts.js'
import type { Assignment, FromProcess, Greeting, ToProcess, WorkerPlace } from './protocol.js'
import { type LocalFolder, requireMarks } from './shared-folders.js'

/** A thread that has not closed by then is stuck, and the next attempt is waiting for it. */
const CLOSE_TIMEOUT_MS = 1000

export interface HostingSetup {
  readonly access: LinkAccess
  /** The address that the threads listen on. */
  readonly host: string
  /** The settings that are about this machine, and so are not the manager's to give. */
  readonly machine: Pick<StateSettings, 'memoryBytes' | 'localDir'>
  readonly folders: readonly LocalFolder[]
}

/** A worker process's part of one attempt. It passes messages between the manager and its threads. */
export class HostedAttempt {
  localFiles: LocalFiles | undefined
  private threads: ThreadHost | undefined
  private subtasks: WorkerLink[] = []
  private readonly peerSetups: Port<FromPeers, ToPeers>[] = []
  private readonly watches: Port<never, never>[] = []
  private readonly unclosed = new Set<number>()
  /** The threads that have been told to close. */
  private readonly told = new Set<number>()
  private readonly allClosed = deferred()
  /** What the manager has sent is handled in order, though some of it has to wait. */
  private steps: Promise<void>
  private ending: Promise<void> | undefined

  /** `threads` resolves once the attempt before has let go of them. */
  constructor(
    readonly assignment: Assignment,
    readonly manager: Port<ToProcess, FromProcess>,
    threads: Promise<ThreadHost>,
    private readonly setup: HostingSetup,
  ) {
    this.steps = threads.then((host) => this.begin(host)).catch(this.quit)
  }

  get isOver(): boolean {
    return this.ending !== undefined
  }

  receive(message: ToProcess): void {
    this.steps = this.steps.then(() => (this.isOver ? undefined : this.handle(message))).catch(this.quit)
  }

  /** Resolves once the threads are free for another attempt. */
  end(): Promise<void> {
    this.ending ??= this.steps.then(() => this.release())
    this.manager.close()
    return this.ending
  }

  readonly quit = (error: unknown): void => {
    this.manager.send({ kind: 'quit', error: toStreamError(error, 'internal') })
    void this.end()
  }

  private async begin(threads: ThreadHost): Promise<void> {
    const { attemptKey, firstSubtask, parallelism, location, epoch } = this.assignment
    const { access, host } = this.setup
    const storage = openStorage(location)
    // Otherwise each machine would keep its own part of every checkpoint, and none could be restored elsewhere.
    if (isAbsolute(location) && !(await storage.read(epochPath(epoch)))) {
      throw new StreamError(
        'invalid-job',
        `It does not see the manager's files in ${location}. Put checkpoints.dir on S3, on HDFS, or on a file system that all share.`,
      )
    }
    requireMarks(this.setup.folders, this.assignment.marks)
    const network = Array.from({ length: this.assignment.threads }, (_, thread) => {
      const subtask = firstSubtask + thread
      const { port1, port2 } = new MessageChannel()
      const peerSetup = threadPort<FromPeers, ToPeers>(port1)
      peerSetup.listen((message) => {
        if ('port' in message) this.manager.send({ kind: 'listening', subtask, port: message.port })
        else this.fail(message.problem)
      })
      this.peerSetups.push(peerSetup)
      this.unclosed.add(subtask)
      return { attemptKey, subtask, parallelism, host, access, port: port2 }
    })
    const onDeath = (subtask: number, error: StreamError): void => {
      this.manager.send({ kind: 'died', subtask, error })
      this.noteClosed(subtask)
    }
    this.threads = threads
    this.subtasks = await threads.connect(storage, onDeath, network)
    for (const [thread, link] of this.subtasks.entries()) {
      link.listen((message) => {
        this.relay(firstSubtask + thread, message)
        if (message.kind === 'closed') this.noteClosed(firstSubtask + thread)
      })
    }
  }

  private async handle(order: ToProcess): Promise<void> {
    if (order.kind === 'peers') {
      for (const peerSetup of this.peerSetups) peerSetup.send({ addresses: order.addresses })
      for (const worker of order.watch) this.watch(worker)
    } else if (order.kind === 'forSubtask') {
      const { subtask, message } = order
      const thread = subtask - this.assignment.firstSubtask
      if (message.kind === 'close') this.told.add(thread)
      this.subtasks[thread].send(
        message.kind === 'deploy' ? { ...message, deployment: await this.localized(message.deployment) } : message,
      )
    }
  }

  private async localized(deployment: Deployment): Promise<Deployment> {
    const settings = { ...deployment.settings, state: { ...deployment.settings.state, ...this.setup.machine } }
    if (!this.localFiles) {
      this.localFiles = new LocalFiles(settings, deployment.run)
      await this.localFiles.prepare(deployment.restore?.operators)
    }
    return { ...deployment, settings, subtasksHere: this.assignment.threads }
  }

  private watch({ name, address }: WorkerPlace): void {
    const { access } = this.setup
    const link = new NetworkLink<never, never>()
    this.watches.push(link)
    void link.ended.then((cause) => cause && this.fail(`A worker has lost the worker ${name}: ${cause}.`))
    dial<Greeting>(address, { kind: 'watch' }, access).then(
      (stream) => link.attach(stream, access.timeoutMs),
      (error) => link.lose(messageOf(error)),
    )
  }

  private relay(subtask: number, message: ToManager): void {
    const plain = 'error' in message && message.error ? { ...message, error: toWire(message.error) } : message
    this.manager.send({ kind: 'fromSubtask', subtask, message: plain as ToManager })
  }

  private fail(problem: string): void {
    this.relay(this.assignment.firstSubtask, { kind: 'failed', error: new StreamError('outage', problem) })
  }

  private noteClosed(subtask: number): void {
    if (this.unclosed.delete(subtask) && this.unclosed.size === 0) this.allClosed.resolve()
  }

  private async release(): Promise<void> {
    for (const watch of this.watches) watch.close()
    for (const [thread, link] of this.subtasks.entries()) if (!this.told.has(thread)) link.send({ kind: 'close' })
    if (this.unclosed.size > 0) await Promise.race([this.allClosed.promise, sleep(CLOSE_TIMEOUT_MS)])
    if (this.unclosed.size > 0) await this.threads?.shutDown()
    for (const peerSetup of this.peerSetups) peerSetup.send({})
    for (const link of this.subtasks) link.close()
  }
}
