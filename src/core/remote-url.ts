import { StreamError } from './errors.js'
import { isSecretName } from './secrets.js'

/** A place on S3 or HDFS. As in Hadoop, the path is plain text: `%`, `?` and `#` are part of a name. */
export interface RemoteUrl {
  readonly scheme: 's3' | 'hdfs' | 'webhdfs' | 'swebhdfs'
  /** A bucket, or NameNodes as `host:port,host:port`. */
  readonly authority: string
  /** With no slash at either end. */
  readonly key: string
  /** The one spelling of this place. */
  readonly href: string
}

const REMOTE = /^(s3[ap]?|hdfs|s?webhdfs):(?:\/\/([^/]*))?(.*)$/is
const BUCKET = /^[a-z\d][\w.-]*$/i
const NAME_NODE = /^(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i

export function isRemote(location: string): boolean {
  return REMOTE.test(location)
}

const isNameNode = (text: string): boolean => NAME_NODE.test(text) && URL.canParse(`http://${text}`)

/** Errors leave out the URL itself, since a wrong one may hold a password. */
export function parseRemoteUrl(location: string, name = 'The location'): RemoteUrl {
  const [, givenScheme = '', authority = '', path = ''] = REMOTE.exec(location) ?? []
  const scheme = givenScheme.toLowerCase().replace(/^s3.$/, 's3') as RemoteUrl['scheme']
  const refusal = (problem: string): StreamError => new StreamError('invalid-job', `${name} (${scheme}:…) ${problem}.`)
  const isNamed = scheme === 's3' ? BUCKET.test(authority) : authority.split(',').every(isNameNode)
  const parameters = [...path.matchAll(/[?&]([\w.-]+)=/g)].map(([, parameter]) => parameter)
  if ((!isNamed && location.includes('@')) || parameters.some(isSecretName)) {
    throw refusal('holds credentials, which would be shown and stored. Give them as docs/remote-storage.md says')
  }
  if (!isNamed) {
    const [what, example] = scheme === 's3' ? ['bucket', 'my-bucket'] : ['NameNode', 'namenode:port']
    throw refusal(`does not name a ${what}. Write it as ${scheme}://${example}/folder`)
  }
  const names = path.split('/').filter((part) => part !== '')
  if (names.some((part) => part === '.' || part === '..')) throw refusal('has "." or ".." in its path. Spell it out')
  return { scheme, authority, key: names.join('/'), href: [`${scheme}://${authority}`, ...names].join('/') }
}
