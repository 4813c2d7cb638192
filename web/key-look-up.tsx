import { useRef, useState } from 'preact/hooks'
import type { KeyView } from '../src/server/monitoring/key-view.js'
import { call, messageOf } from './api.js'
import { counted, formatClock, formatEventTime } from './format.js'
import { Card, Section, submitted } from './parts.js'

const MAX_LINE_LENGTH = 100
/** A bound of a window that is below this counts records. As a time it would be in early 1970. */
const MAX_COUNT = 1e10

function indented(json: string): string {
  try {
    return json.length > MAX_LINE_LENGTH ? JSON.stringify(JSON.parse(json), null, 2) : json
  } catch {
    return `${json}…`
  }
}

const formatBound = (bound: number): string => (bound < MAX_COUNT ? String(bound) : formatEventTime(bound))

function Found({ found: { operator, key, subtask, partial, entries } }: { found: KeyView }) {
  return (
    <div class="found">
      <h4>
        {operator}{' '}
        <span class="muted">{`key ${key} · subtask ${subtask}${partial ? ' · too large to show in full' : ''}`}</span>
      </h4>
      <dl>
        {entries.map(({ state, window, value }) => (
          <div key={`${state} ${window?.end}`}>
            <dt>
              {state}
              {window && <span class="muted">{`${formatBound(window.start)} to ${formatBound(window.end)}`}</span>}
            </dt>
            <dd>
              <pre>{indented(value)}</pre>
            </dd>
          </div>
        ))}
      </dl>
    </div>
  )
}

export function KeyLookUp({ isLive }: { isLive: boolean }) {
  const [result, setResult] = useState<{ text: string; found?: readonly KeyView[] }>()
  const asked = useRef(0)
  async function lookUp(event: Event): Promise<void> {
    const { key } = submitted(event)
    const turn = ++asked.current
    const outcome = await call<KeyView[]>('weirflow/state', { key }).then(
      (found) => {
        const where = found.length === 0 ? 'No operator had' : `${counted(found.length, 'operator')} had`
        return { text: `${where} state for that key at ${formatClock(Date.now())}.`, found }
      },
      (error) => ({ text: messageOf(error) }),
    )
    if (turn === asked.current) setResult(outcome)
  }
  return (
    <Section
      id="state"
      title="State"
      note="One key's state just now. Looking changes nothing, and refreshes no time to live."
    >
      <Card>
        <form class="row padded" onSubmit={lookUp}>
          <label for="key">Key</label>
          <input id="key" name="key" placeholder={'shop-7, 42 or ["eu", 42]'} spellcheck={false} autocapitalize="off" />
          <button type="submit" class="primary" disabled={!isLive}>
            Look up
          </button>
        </form>
        <div role="status">{result && <p class="empty">{result.text}</p>}</div>
        {result?.found?.map((found) => (
          <Found key={`${found.operator} ${found.key}`} found={found} />
        ))}
      </Card>
    </Section>
  )
}
