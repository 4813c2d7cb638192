/** Who may use the API, and how a client knows the server. */
import { createHash, createHmac, timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { isIP } from 'node:net'

export const PROOF_PATH = '/weirflow/proof'

export function proofOf(secret: string, challenge: string): string {
  return createHmac('sha256', secret).update(challenge).digest('hex')
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest()

/** As a bearer token, or as the password of any user. Never from a cookie, which a browser would send unasked. */
export function showsToken({ authorization = '' }: IncomingHttpHeaders, token: string): boolean {
  const [, scheme = '', value = ''] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? []
  const given =
    scheme.toLowerCase() === 'basic'
      ? Buffer.from(value, 'base64')
          .toString()
          .replace(/^[^:]*:/, '')
      : value
  return timingSafeEqual(digestOf(given), digestOf(token))
}

/** Says why a request looks like the work of another site's page, if it does. */
export function foreignPageIn(
  headers: IncomingHttpHeaders,
  { isLoopback }: { isLoopback: boolean },
): string | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none' } = headers
  const name = host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1')
  // A name that anyone could have pointed at this machine makes that page's requests look like our own.
  if (isLoopback && name.toLowerCase() !== 'localhost' && isIP(name) === 0) {
    return 'This server answers only to localhost or an IP address. Use one of those in the URL.'
  }
  const isForeign =
    (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) || !['none', 'same-origin'].includes(site)
  return isForeign ? 'Pages of other sites may not use this API.' : undefined
}
