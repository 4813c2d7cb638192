import { setTimeout as sleep } from 'node:timers/promises'
import { deferred } from '../core/deferred.js'
import { messageOf, StreamError } from '../core/errors.js'
import type { KubernetesApi } from './api.js'
import { type Ending, endingOf, type Lease, withEnding } from './lease.js'

export interface Candidacy {
  readonly api: KubernetesApi
  readonly leaseName: string
  /** The pod's name. */
  readonly identity: string
  readonly revision: string
  readonly leaseSeconds: number
  notice(message: string): void
}

const POLL_MS = 400
const RENEWALS_PER_LEASE = 4

/** Kubernetes wants microseconds. */
const microTime = (): string => new Date().toISOString().replace('Z', '000Z')

/**
 * Elects one manager by a Lease. Expiry is timed by each candidate's own clock, from when it last saw the Lease change.
 * The Lease only decides who should lead: the storage epoch is what keeps a former leader harmless. So a leader that
 * cannot reach the API server goes on, until it learns of a successor.
 */
export class Election {
  private term = deferred<never>()
  private renewing = new AbortController()
  /** In the present term. */
  hasRecordedEnd = false
  private lastNotice: string | undefined

  constructor(private readonly candidacy: Candidacy) {}

  /** Rejects once another manager is seen to hold the Lease. */
  get lost(): Promise<never> {
    return this.term.promise
  }

  /** Resolves to true once this process leads, or to false at the signal. It waits while the job is over, too. */
  async win(signal: AbortSignal): Promise<boolean> {
    const { identity, revision, leaseSeconds } = this.candidacy
    let seen: { record: string; at: number } | undefined
    while (!signal.aborted) {
      let pauseMs = POLL_MS
      try {
        const lease = await this.read()
        const { holderIdentity: holder, renewTime, leaseDurationSeconds = leaseSeconds } = lease.spec ?? {}
        const record = `${holder} ${renewTime}`
        if (seen?.record !== record) seen = { record, at: performance.now() }
        const leftMs = seen.at + 1000 * leaseDurationSeconds - performance.now()
        const ending = endingOf(lease)
        if (ending?.revision === revision)
          this.tell(`The job is over (${ending.outcome}). Deploy it again to resume it.`)
        else if (holder && holder !== identity && leftMs > 0) {
          this.tell(`Standing by: ${holder} leads.`)
          pauseMs = Math.min(POLL_MS, leftMs + 1)
        } else if (!signal.aborted && (await this.claim(lease))) return true
      } catch (error) {
        if (error instanceof StreamError && error.kind !== 'outage') throw error
        // The leader may have been unable to renew for the same reason, and gets its full time.
        seen = undefined
        this.tell(messageOf(error))
      }
      await sleep(pauseMs)
    }
    return false
  }

  /** Resolves once the Lease has been renewed, however long that takes. */
  async confirm(ending?: Ending): Promise<void> {
    while (!(await this.renew(ending))) await sleep(POLL_MS)
  }

  /** Resolves once every manager can know that the job is over. */
  async record(ending: Omit<Ending, 'revision'>): Promise<void> {
    await this.confirm({ ...ending, revision: this.candidacy.revision })
    this.hasRecordedEnd = true
  }

  /** Spares the standby the wait. If it fails, the Lease just runs out. */
  async resign(): Promise<void> {
    this.renewing.abort()
    const release = async (): Promise<boolean> => {
      const lease = await this.read()
      if (lease.spec?.holderIdentity !== this.candidacy.identity) return true
      return this.write({ ...lease, spec: { ...lease.spec, holderIdentity: undefined } })
    }
    while (!(await release().catch(() => true)));
  }

  private async claim(lease: Lease): Promise<boolean> {
    const { identity, leaseSeconds } = this.candidacy
    const now = microTime()
    const spec = {
      ...{ holderIdentity: identity, leaseDurationSeconds: leaseSeconds, acquireTime: now, renewTime: now },
      leaseTransitions: (lease.spec?.leaseTransitions ?? -1) + 1,
    }
    if (!(await this.write({ ...withEnding(lease, undefined), spec }))) return false
    this.tell(`Leading, as ${identity}.`)
    this.term = deferred()
    this.hasRecordedEnd = false
    this.renewing = new AbortController()
    this.keepRenewing(this.renewing.signal).catch(() => {})
    return true
  }

  private async keepRenewing(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep((1000 * this.candidacy.leaseSeconds) / RENEWALS_PER_LEASE, undefined, { signal })
      await this.confirm()
    }
  }

  /** Resolves to false if it is to be tried again. */
  private async renew(ending: Ending | undefined): Promise<boolean> {
    const { renewing, term } = this
    const unreached = (error: unknown): undefined => void this.tell(`The Lease cannot be renewed. ${messageOf(error)}`)
    const lease = await this.read().catch(unreached)
    renewing.signal.throwIfAborted()
    if (!lease) return false
    const holder = lease.spec?.holderIdentity
    if (holder !== this.candidacy.identity) {
      const error = new StreamError(
        'fenced',
        `The Lease has passed to ${holder || 'another manager'}, so this one stops.`,
      )
      term.reject(error)
      throw error
    }
    const renewed = { ...(ending ? withEnding(lease, ending) : lease), spec: { ...lease.spec, renewTime: microTime() } }
    return (await this.write(renewed).catch(unreached)) ?? false
  }

  private get timeoutMs(): number {
    return Math.max(1000, (1000 * this.candidacy.leaseSeconds) / RENEWALS_PER_LEASE)
  }

  private async read(): Promise<Lease> {
    const { api, leaseName } = this.candidacy
    const lease = await api.get<Lease>('Lease', leaseName, this.timeoutMs)
    if (lease) return lease
    throw new StreamError('outage', `The Lease ${leaseName} is missing. Apply all that "weirflow deploy" prints.`)
  }

  private write(lease: Lease): Promise<boolean> {
    return this.candidacy.api.replace(lease, this.timeoutMs)
  }

  private tell(message: string): void {
    if (message !== this.lastNotice) this.candidacy.notice(message)
    this.lastNotice = message
  }
}
