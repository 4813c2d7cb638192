import 'uplot/dist/uPlot.min.css'
import './styles/theme.css'
import './styles/page.css'
import './styles/details.css'
import './styles/tables.css'
import './styles/graph.css'
import { render } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { isSignedIn, signIn } from './api.js'
import { JobPage } from './job-page.js'
import { SignIn } from './sign-in.js'

type Gate = { readonly session: number } | { readonly refusal?: string }

/** Uses the ticket in the address, if there is one, and takes it out of the history. */
async function enter(): Promise<Gate | undefined> {
  const ticket = /^#ticket=(.+)/.exec(location.hash)?.[1]
  if (ticket === undefined) return undefined
  history.replaceState(null, '', location.pathname)
  try {
    await signIn(ticket)
  } catch {
    if (!isSignedIn()) return { refusal: 'That link has been used already, has expired, or is for an earlier run.' }
  }
  return { session: Date.now() }
}

function App({ initial }: { initial: Gate }) {
  const [gate, setGate] = useState(initial)
  useEffect(() => {
    // A new link that is pasted over the old one loads no page.
    addEventListener('hashchange', () => void enter().then((entered) => entered && setGate(entered)))
  }, [])
  if ('session' in gate) return <JobPage key={gate.session} onSignedOut={() => setGate({})} />
  return <SignIn refusal={gate.refusal} onSignedIn={() => setGate({ session: Date.now() })} />
}

render(<App initial={(await enter()) ?? (isSignedIn() ? { session: 0 } : {})} />, document.body)
