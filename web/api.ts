/** Paths are relative, so that the page also works behind a proxy that gives it a prefix. */
const STORED_KEY = `weirflow ${location.pathname}`
const TIMEOUT_MS = 10_000
const OPERATION_POLL_MS = 150

/** The server answered, and said no. Any other error means that it did not answer. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message)
  }
}

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms))

export function messageOf(error: unknown): string {
  return error instanceof Refusal ? error.message : 'The job did not answer.'
}

export async function call<Reply>(path: string, body?: object, method = body ? 'POST' : 'GET'): Promise<Reply> {
  const response = await fetch(path, {
    method,
    headers: { authorization: `Bearer ${sessionStorage.getItem(STORED_KEY)}` },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  })
  const reply = await response.json()
  if (!response.ok) throw new Refusal(response.status, reply.errors.join(' '))
  return reply
}

export const isSignedIn = (): boolean => sessionStorage.getItem(STORED_KEY) !== null
export const signOut = (): void => sessionStorage.removeItem(STORED_KEY)

/** Takes the token or a ticket. Neither is kept. */
export async function signIn(credential: string): Promise<void> {
  const { key } = await call<{ key: string }>('weirflow/sign-in', { credential })
  sessionStorage.setItem(STORED_KEY, key)
}

interface Outcome {
  readonly location?: string
  readonly checkpointId?: number
  readonly failureCause?: { readonly message: string }
  readonly 'failure-cause'?: { readonly message: string }
}

/** Starts one of the REST API's operations, and waits for its end. */
export async function perform(path: string, body: object): Promise<Outcome> {
  const { 'request-id': id } = await call<{ 'request-id': string }>(path, body)
  for (; ; await sleep(OPERATION_POLL_MS)) {
    const { operation } = await call<{ operation: Outcome | null }>(`${path.replace(/stop$/, 'savepoints')}/${id}`)
    const failure = operation?.failureCause ?? operation?.['failure-cause']
    if (failure) throw new Refusal(500, failure.message)
    if (operation) return { ...operation, location: operation.location?.replace(/^file:/, '') }
  }
}
