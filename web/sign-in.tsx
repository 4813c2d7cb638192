import { useState } from 'preact/hooks'
import { messageOf, signIn } from './api.js'
import { submitted } from './parts.js'

export function SignIn({ refusal, onSignedIn }: { refusal: string | undefined; onSignedIn: () => void }) {
  const [error, setError] = useState<string>()
  const submit = (event: Event) =>
    signIn(submitted(event).token.trim()).then(onSignedIn, (failure) => setError(messageOf(failure)))
  return (
    <main class="sign-in card">
      <h1>
        <img src="icon.svg" alt="" width="28" height="28" /> Weirflow
      </h1>
      <p>For a link that signs you in, run this where the job runs:</p>
      <pre>weirflow dashboard JOB_ID</pre>
      <form onSubmit={submit}>
        <label for="token">Or give the job's token</label>
        <div class="row">
          <input id="token" name="token" type="password" autocomplete="off" required />
          <button type="submit" class="primary">
            Sign in
          </button>
        </div>
      </form>
      <p role="alert" class="bad">
        {error ?? refusal}
      </p>
    </main>
  )
}
