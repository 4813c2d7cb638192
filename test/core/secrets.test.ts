import { expect, test } from 'vitest'
import { resolveSettings } from '../../src/config/resolve.js'
import { describeValue } from '../../src/core/describe.js'
import { checkOptions } from '../../src/core/options.js'
import { parseRemoteUrl } from '../../src/core/remote-url.js'
import { redactCode, redactUrl, withoutSecrets } from '../../src/core/secrets.js'
import { nameNodesOf } from '../../src/storage/hdfs/client.js'
import { holdRemoteAccess } from '../../src/storage/remote/stores.js'

test.each([
  ['postgres://me:p@ss/word@host:5432/db', 'postgres://me:***@host:5432/db'],
  ['postgres://host/db?password=a@b&sslmode=require', 'postgres://host/db?password=***&sslmode=require'],
  ["host=a password = 'b c\\' d' port=1", 'host=a password=*** port=1'],
  ['me:word@broker:9092', 'me:***@broker:9092'],
  ['postgres://me@host:5432/db', 'postgres://me@host:5432/db'],
])('%s is shown as %s', (url, shown) => {
  expect(redactUrl(url)).toBe(shown)
})

test.each([
  [
    "f({ connection: 'postgres://me:p@ss@host/db', table: 'a' })",
    "f({ connection: 'postgres://me:***@host/db', table: 'a' })",
  ],
  ["f('postgres://host/db?password=word&a=b')", "f('postgres://host/db?password=***&a=b')"],
  [`{ username: 'me', password: "a\\"b, c", port: 1 }`, `{ username: 'me', password: "***", port: 1 }`],
  ["const DB_PASSWORD: string = process.env.P ?? 'word'", "const DB_PASSWORD: string = process.env.P ?? '***'"],
  ["{ 's3.secret-key': 'never closed", "{ 's3.secret-key': '***"],
  ["f({ token: read(), url: 'http://host:80/a' })", "f({ token: read(), url: 'http://host:80/a' })"],
])('the code %s is shown as %s', (code, shown) => {
  expect(redactCode(code)).toBe(shown)
})

test('a connection in the wrong place is described without its password', () => {
  expect(describeValue(`postgres://me:${'hunter2'.repeat(20)}@host`)).toBe("'postgres://me:***@host'")
  expect(describeValue({ sasl: { password: 'hunter2' } })).toBe("{ sasl: { password: '***' } }")
})

test('a URL in place of options is refused without its password', () => {
  expect(() => checkOptions('kafka://me:hunter2@host', ['brokers'], 'readKafka')).toThrow("'kafka://me:***@host'")
})

test('a secret is taken out of a message, also where it is escaped', () => {
  expect(withoutSecrets('a/b was sent as a%2Fb', [undefined, '', 'a/b'])).toBe('*** was sent as ***')
})

test('the settings that are shown hold no credentials', () => {
  const flinkKeys = { 's3.endpoint': 'store:9000', 's3.access-key': 'me', 's3.secret.key': 'hunter2' }
  const { settings, remoteAccess, ignoredKeys } = resolveSettings([{ flinkKeys }])
  expect(remoteAccess.s3).toEqual({ endpoint: 'https://store:9000', accessKey: 'me', secretKey: 'hunter2' })
  expect({ settings, ignoredKeys }).toEqual({ settings: resolveSettings([]).settings, ignoredKeys: [] })
})

test.each([
  ['execution.checkpointing.dir', 's3://me:hunter2@bucket/jobs', 'holds credentials'],
  ['execution.checkpointing.savepoint-dir', 's3a://me:hunter2/more@bucket', 'holds credentials'],
  ['execution.checkpointing.dir', 'webhdfs://host/jobs?delegation=hunter2', 'holds credentials'],
  ['execution.checkpointing.dir', 'hdfs:///hunter2', 'does not name a NameNode'],
  ['execution.checkpointing.dir', 's3://bucket/../hunter2', 'in its path'],
  ['s3.endpoint', 'https://me:hunter2@store', 'not a plain address'],
  ['s3.secret-key', 'hunter2', 'incomplete'],
  ['s3.secret-key', 'hunter2\nmore', 'one line'],
])('%s=%j is refused without being repeated', (key, value, cause) => {
  const resolve = () => resolveSettings([{ flinkKeys: { [key]: value } }])
  expect(resolve).toThrow(cause)
  expect(resolve).not.toThrow('hunter2')
})

test.each([
  ['hdfs://host:9000/a', {}, ['http://host:9870']],
  ['hdfs://one:9000,two/a', { httpPort: 50070 }, ['http://one:50070', 'http://two:50070']],
  ['webhdfs://[::1]:14000/a', { httpPort: 50070 }, ['http://[::1]:14000']],
  ['swebhdfs://host/a', {}, ['https://host:9871']],
])('%s with %j is reached at %j', (url, access, addresses) => {
  expect(nameNodesOf(parseRemoteUrl(url), access)).toEqual(addresses)
})

test("one job's credentials never serve another", () => {
  const release = holdRemoteAccess({ hdfs: { user: 'one' } })
  expect(() => holdRemoteAccess({ hdfs: { user: 'two' } })).toThrow('Another job in this process')
  holdRemoteAccess({ hdfs: { user: 'one' } })()
  release()
  holdRemoteAccess({ hdfs: { user: 'two' } })()
})
