export const REDACTED = '***'

const SECRET_NAME = /password|passwd|pwd|secret|token|credential|delegation|signature|access[-_.]?key|jaas/i

/** Whether a setting or a parameter of this name holds something that must not be shown or stored. */
export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name)
}

/**
 * A URL or a connection string that is fit to show: without the password of `user:password@`, and without the values
 * of parameters such as `?token=…` and `password='…'`. It need not be well formed, since errors show the bad ones.
 */
export function redactUrl(url: string): string {
  return (
    url
      .replace(/(^|[\s?&;])([\w.-]+)\s*=\s*(?:'(?:\\.|[^'\\])*'|[^\s&]*)/g, (whole, before: string, name: string) =>
        isSecretName(name) ? `${before}${name}=${REDACTED}` : whole,
      )
      // Up to the last "@": a password that was not escaped may hold "@" and "/".
      .replace(/^((?:[a-z][a-z\d+.:-]*:\/\/)?[^:/@\s]*:)(?!\/\/).*@/is, `$1${REDACTED}@`)
  )
}

const URL_PASSWORD = /(:\/\/[^:/@\s'"`]*:)[^\s'"`]*@/g
const PARAMETER = /(?<=[?&;'"` ])([\w.-]{1,100})=[^\s&;'"`]+/g
/** A name, then `:` or `=`, then perhaps a type or a fallback, and a quoted text, which need not be closed. */
const NAMED_TEXT = /(?<![\w.-])([\w.-]{1,100})(['"]?\s{0,9}[:=][^,;(){}'"`]{0,100})(?=(['"`])((?:\\.|(?!\3).)*))/g

/** A line of code, or a value as `inspect` spells it, without the secrets that are written out in it. */
export function redactCode(code: string): string {
  let shown = ''
  let from = 0
  for (const { 0: before, 1: name, 3: quote, 4: text, index } of code.matchAll(NAMED_TEXT)) {
    if (index < from || !isSecretName(name)) continue
    shown += code.slice(from, index) + before + quote + REDACTED
    from = index + before.length + quote.length + text.length
  }
  return (shown + code.slice(from))
    .replace(URL_PASSWORD, `$1${REDACTED}@`)
    .replace(PARAMETER, (whole, name: string) => (isSecretName(name) ? `${name}=${REDACTED}` : whole))
}

/** For text that a client or a server wrote, which may repeat what it was given. */
export function withoutSecrets(text: string, secrets: readonly (string | undefined)[]): string {
  return secrets
    .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
    .reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text)
}
