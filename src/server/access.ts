/** Who may use the API, and how a client knows the server. */
import { createHash, createHmac, timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { isIP } from 'node:net'

export const PROOF_PATH = '/weirflow/proof'

export function proofOf(secret: string, challenge: string): string {
  return createHmac('sha256', secret).update(challenge).digest('hex')
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest()

export const isSameSecret = (given: string, secret: string): boolean =>
  timingSafeEqual(digestOf(given), digestOf(secret))

/** As a bearer token, or as the password of any user. Never from a cookie, which a browser would send unasked. */
export function showsToken({ authorization = '' }: IncomingHttpHeaders, token: string): boolean {
  const [, scheme = '', value = ''] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? []
  const given =
    scheme.toLowerCase() === 'basic'
      ? Buffer.from(value, 'base64')
          .toString()
          .replace(/^[^:]*:/, '')
      : value
  return isSameSecret(given, token)
}

/** Says why a request looks like the work of another site's page, if it does. */
export function foreignPageIn(
  headers: IncomingHttpHeaders,
  { isLoopback, isPage = false }: { isLoopback: boolean; isPage?: boolean },
): string | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none' } = headers
  const name = host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1')
  // A name that anyone could have pointed at this machine makes that page's requests look like our own.
  if (isLoopback && name.toLowerCase() !== 'localhost' && isIP(name) === 0) {
    return 'This server answers only to localhost or an IP address. Use one of those in the URL.'
  }
  // Any site may link to the dashboard's page, which holds nothing until it has been given the token.
  if (isPage && headers['sec-fetch-dest'] === 'document') return undefined
  const isForeign =
    (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) || !['none', 'same-origin'].includes(site)
  return isForeign ? 'Pages of other sites may not use this API.' : undefined
}
