/** TLS 1.3 with a pre-shared key: each end proves that it has the cluster's key, and no certificate is involved. */
import { createHmac } from 'node:crypto'
import type { ConnectionOptions, TlsOptions } from 'node:tls'

/** OpenSSL ties a pre-shared key to SHA-256, and the handshake still has an ephemeral key exchange. */
const PROTOCOL = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const
const HANDSHAKE_TIMEOUT_MS = 10_000

/** Each use has a key of its own, so that a connection meant for one kind of server opens no other. */
export type KeyUse = 'links' | 'rest'

const keyFor = (use: KeyUse, clusterKey: string): Buffer => createHmac('sha256', clusterKey).update(use).digest()

export function serverTls(use: KeyUse, clusterKey: string): TlsOptions {
  const psk = keyFor(use, clusterKey)
  return { ...PROTOCOL, handshakeTimeout: HANDSHAKE_TIMEOUT_MS, pskCallback: () => psk }
}

export function clientTls(use: KeyUse, clusterKey: string): ConnectionOptions {
  const psk = keyFor(use, clusterKey)
  return {
    ...PROTOCOL,
    pskCallback: () => ({ psk, identity: 'weirflow' }),
    // A server may pass over the key and show a certificate. No certificate will do, whatever the environment says.
    ca: [],
    rejectUnauthorized: true,
    checkServerIdentity: () => new Error('it showed a certificate, and not the cluster key'),
  }
}

/** What a plain HTTP connection to a manager is upgraded to: TLS with the key for `rest`, and the REST API inside. */
export const TUNNEL_PROTOCOL = 'weirflow-tls'
