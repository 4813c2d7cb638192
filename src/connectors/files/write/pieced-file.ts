import { StreamError } from '../../../core/errors.js'
import { bytesSpan, type Content, sizeOf, storedSpan } from '../../../storage/remote/content.js'
import { type RemoteEntry, type RemoteStore, readBytes } from '../../../storage/remote/store.js'
import type { Appender } from './disk.js'

/** What a writer holds in memory before it stores a piece unasked. */
const PIECE_BYTES = 16 * 2 ** 20

/** The one draft that may become the published file. */
interface Ticket {
  readonly target: string
  readonly draft: string
}

/**
 * A staged file in a store whose files cannot grow: a hidden folder with a piece for each sync, named by its offset.
 * The file exists for as long as its first piece does.
 */
export class PiecedFile {
  private readonly ticketKey: string

  constructor(
    private readonly store: RemoteStore,
    private readonly key: string,
  ) {
    this.ticketKey = `${key}/_ticket`
  }

  async sizeBytes(): Promise<number | undefined> {
    const content = await this.content()
    return content.length > 0 ? sizeOf(content) : undefined
  }

  async content(): Promise<Content> {
    return this.contentIn(await this.store.list(this.key))
  }

  appender(): Appender {
    let held: Uint8Array[] = []
    let [heldBytes, storedBytes] = [0, 0]
    let stored = Promise.resolve()
    const sync = (): Promise<void> => {
      if (heldBytes === 0) return stored
      const [key, content] = [this.pieceKey(storedBytes), held.map(bytesSpan)]
      storedBytes += heldBytes
      held = []
      heldBytes = 0
      stored = stored.then(async () => {
        if (!(await this.store.write(key, content))) throw new StreamError('outage', `${this.store.url}/${key} exists.`)
      })
      return stored
    }
    return {
      async append(chunks) {
        for (const chunk of chunks) {
          held.push(chunk)
          heldBytes += chunk.length
        }
        if (heldBytes >= PIECE_BYTES) await sync()
      },
      sync,
      close: () => stored.catch(() => {}),
    }
  }

  /**
   * Has the effect of an atomic rename: the file appears once, even if it is taken away at once and this is repeated.
   *
   * 1. The pieces are joined into a draft, and a ticket names it, unless one names another draft already.
   * 2. The first piece is still there. A ticket is deleted only after that piece, so this one is the first and only.
   * 3. The ticket's draft is published, which the store does at most once.
   */
  async publishAs(target: string): Promise<void> {
    const { store } = this
    const entries = await store.list(this.key)
    const content = this.contentIn(entries)
    if (content.length === 1 && store.rename) await store.rename(this.pieceKey(0), target)
    else if (content.length > 0) {
      const earlier = entries.find(({ key }) => key === this.ticketKey)
      const ticket = earlier ? await this.readTicket() : await this.issueTicket(target, content)
      if (ticket && (await store.stat(this.pieceKey(0)))) {
        await store.publish(target, ticket.draft)
        if (earlier) await this.refuseExpired(earlier, target)
        return this.removeAll(false)
      }
    }
    await this.remove()
  }

  remove(): Promise<void> {
    return this.removeAll(true)
  }

  private async removeAll(mayHaveDraft: boolean): Promise<void> {
    const { store } = this
    await store.delete(this.pieceKey(0))
    const rest = await store.list(this.key)
    const ticket = mayHaveDraft && rest.some(({ key }) => key === this.ticketKey) ? await this.readTicket() : undefined
    if (ticket) await store.discard(ticket.target, ticket.draft)
    await Promise.all(rest.map(({ key }) => store.delete(key)))
    await store.deleteFolder(this.key)
  }

  private async issueTicket(target: string, content: Content): Promise<Ticket | undefined> {
    const ticket = { target, draft: await this.store.draft(target, content, this.key) }
    if (await this.store.create(this.ticketKey, Buffer.from(JSON.stringify(ticket)))) return ticket
    await this.store.discard(target, ticket.draft)
    return this.readTicket()
  }

  private async readTicket(): Promise<Ticket | undefined> {
    const bytes = await readBytes(this.store, this.ticketKey)
    return bytes && JSON.parse(bytes.toString())
  }

  /** An old draft that is gone may have been published, or thrown away by the store. To guess could lose records. */
  private async refuseExpired(ticket: RemoteEntry, target: string): Promise<void> {
    const { store } = this
    if (Date.now() - ticket.modifiedAt < store.draftsLastMs || (await store.stat(target))) return
    throw new StreamError(
      'incompatible-state',
      `${store.url}/${target} was being published when the job stopped, too long ago to tell whether that succeeded. ` +
        `If it did appear, delete ${store.url}/${this.key}/. If not, delete only the _ticket in that folder.`,
    )
  }

  private pieceKey(offset: number): string {
    return `${this.key}/_${String(offset).padStart(15, '0')}`
  }

  /** The pieces that join up from the start. */
  private contentIn(entries: readonly RemoteEntry[]): Content {
    const sizes = new Map(entries.map(({ key, sizeBytes }) => [key, sizeBytes]))
    const content = []
    for (let offset = 0; ; ) {
      const sizeBytes = sizes.get(this.pieceKey(offset))
      if (!sizeBytes) return content
      content.push(storedSpan(this.store, this.pieceKey(offset), sizeBytes))
      offset += sizeBytes
    }
  }
}
