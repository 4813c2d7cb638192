import type { ComponentChildren } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { call, messageOf, perform, sleep } from './api.js'
import { submitted } from './parts.js'

export interface Report {
  readonly text: string
  readonly tone: 'good' | 'bad' | 'quiet'
}

interface AskProps {
  label: string
  title: string
  confirmation: string
  endsJob?: boolean
  disabled: boolean
  onConfirm: (fields: Record<string, string>) => void
  children: ComponentChildren
}

/** A button that asks before it acts. */
function Ask({ label, title, confirmation, endsJob, disabled, onConfirm, children }: AskProps) {
  const dialog = useRef<HTMLDialogElement>(null)
  const confirm = (event: Event): void => {
    onConfirm(submitted(event))
    dialog.current?.close()
  }
  return (
    <>
      <button type="button" aria-haspopup="dialog" disabled={disabled} onClick={() => dialog.current?.showModal()}>
        {label}
      </button>
      <dialog ref={dialog} aria-label={title}>
        <form onSubmit={confirm}>
          <h2>{title}</h2>
          {children}
          <div class="row end">
            <button type="button" onClick={() => dialog.current?.close()}>
              Back
            </button>
            <button type="submit" class={endsJob ? 'danger' : 'primary'}>
              {confirmation}
            </button>
          </div>
        </form>
      </dialog>
    </>
  )
}

const FolderField = () => (
  <label>
    Folder
    <input name="dir" placeholder="The job's savepoints.dir" spellcheck={false} />
  </label>
)

export function Actions({
  jid,
  isLive,
  onReport,
}: {
  jid: string
  isLive: boolean
  onReport: (report: Report) => void
}) {
  const [underWay, setUnderWay] = useState<readonly string[]>([])
  const path = `jobs/${jid}`

  async function act(doing: string, action: () => Promise<string>): Promise<void> {
    // A disabled button would lose the keyboard's focus.
    if (underWay.includes(doing)) return
    setUnderWay((others) => [...others, doing])
    onReport({ text: `${doing}…`, tone: 'quiet' })
    try {
      onReport({ text: await action(), tone: 'good' })
    } catch (error) {
      onReport({ text: `${doing} failed. ${messageOf(error)}`, tone: 'bad' })
    }
    setUnderWay((all) => all.filter((other) => other !== doing))
  }

  /** The process of a job that was told to end stays until someone has read that it did. */
  async function awaitEnd(): Promise<void> {
    const state = () => call<{ status: string }>(`${path}/status`).catch(() => ({ status: 'FINISHED' }))
    while (!['FINISHED', 'CANCELED', 'FAILED', 'SUSPENDED'].includes((await state()).status)) await sleep(100)
  }

  const checkpoint = () =>
    act(
      'Taking a checkpoint',
      async () => `Took checkpoint ${(await perform(`${path}/checkpoints`, {})).checkpointId}.`,
    )
  const savepoint = ({ dir }: Record<string, string>) =>
    act('Taking a savepoint', async () => {
      const { location } = await perform(`${path}/savepoints`, { 'target-directory': dir || undefined })
      return `Took the savepoint ${location}`
    })
  const stop = ({ dir, drain }: Record<string, string>) =>
    act('Stopping the job', async () => {
      const { location } = await perform(`${path}/stop`, { targetDirectory: dir || undefined, drain: drain === 'on' })
      await awaitEnd()
      return `Stopped with the savepoint ${location}`
    })
  const cancel = () =>
    act('Canceling the job', async () => {
      await call(path, undefined, 'PATCH')
      await awaitEnd()
      return 'Canceled the job.'
    })

  const disabled = !isLive
  return (
    <div class="actions row">
      <button type="button" disabled={disabled} onClick={checkpoint}>
        Checkpoint
      </button>
      <Ask
        label="Savepoint"
        title="Take a savepoint"
        confirmation="Take savepoint"
        disabled={disabled}
        onConfirm={savepoint}
      >
        <p>It is a full copy of the state, which stays until you delete it. The job goes on.</p>
        <FolderField />
      </Ask>
      <Ask label="Stop" title="Stop the job?" confirmation="Stop job" endsJob disabled={disabled} onConfirm={stop}>
        <p>It takes a savepoint, commits its output and ends.</p>
        <FolderField />
        <label class="check">
          <input type="checkbox" name="drain" />
          Drain: fire every window first. The job cannot be resumed afterwards.
        </label>
      </Ask>
      <Ask
        label="Cancel"
        title="Cancel the job?"
        confirmation="Cancel job"
        endsJob
        disabled={disabled}
        onConfirm={cancel}
      >
        <p>It ends at once, with no last checkpoint. Its checkpoints stay, unless checkpoints.onCancel is "delete".</p>
      </Ask>
    </div>
  )
}
