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

/** For text that a client or a server wrote, which may repeat what it was given. */
export function withoutSecrets(text: string, secrets: readonly (string | undefined)[]): string {
  return secrets
    .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
    .reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text)
}
