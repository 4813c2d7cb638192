import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readConfigFile } from '../../src/config/config-file.js'
import { resolveSettings } from '../../src/config/resolve.js'
import { project } from '../cli/project.js'

const read = (name, text) => readConfigFile(join(project({ [name]: text }), name))

const FLAT = `\ufeff################
# A comment: with a colon
env.java.opts.all: --add-opens=java.base/java.util=ALL-UNNAMED -Dnote="a: b" -Dglob=*
jobmanager.rpc.address: localhost
taskmanager.numberOfTaskSlots: 1\r
metrics.scope.jm: <host>.jobmanager: %main
high-availability.zookeeper.client.acl: *open
 state.backend: filesystem
rest.bind-address:
state.checkpoints.dir: file:///var/checkpoints # by the old name
execution.checkpointing.interval: "3min"
parallelism.default: 1
parallelism.default: 4
`

test.each(['flink-conf.yaml', 'other.yaml'])('a flat %s loads, though it is not valid YAML', async (name) => {
  const flinkKeys = await read(name, FLAT)
  expect(flinkKeys['env.java.opts.all']).toBe('--add-opens=java.base/java.util=ALL-UNNAMED -Dnote="a: b" -Dglob=*')
  const { settings, ignoredKeys } = resolveSettings([{ flinkKeys }])
  expect(settings).toMatchObject({ parallelism: 4, checkpoints: { dir: '/var/checkpoints', intervalMs: 180_000 } })
  expect(ignoredKeys).toEqual([
    'env.java.opts.all',
    'jobmanager.rpc.address',
    'taskmanager.numberOfTaskSlots',
    'metrics.scope.jm',
    'high-availability.zookeeper.client.acl',
  ])
})

test('a nested file gives dotted keys, with every value as text', async () => {
  const text = `
jobmanager:
  # Where it listens.
  rpc:
    port: 06123
execution:
  checkpointing:
    interval: 3min
    incremental: false
    dir: null
  checkpointing.mode: EXACTLY_ONCE
restart-strategy.type: off
io.tmp.dirs:
  - /a
  - /b
`
  expect(await read('config.yaml', text)).toEqual({
    'jobmanager.rpc.port': '06123',
    'execution.checkpointing.interval': '3min',
    'execution.checkpointing.incremental': 'false',
    'execution.checkpointing.mode': 'EXACTLY_ONCE',
    'restart-strategy.type': 'off',
    'io.tmp.dirs': '/a,/b',
  })
})

test('JSON, inline maps and empty files load', async () => {
  expect(await read('a.json', '{"parallelism": {"default": 2}}')).toEqual({ 'parallelism.default': '2' })
  expect(await read('config.yaml', 'parallelism: { default: 2 }')).toEqual({ 'parallelism.default': '2' })
  expect(await read('config.yaml', '# nothing\n')).toEqual({})
})

test.each([
  ['flink-conf.yaml', 'rest.port: 1\ns3.secret-key=hunter2\n', /flink-conf.yaml:2 .*key: value/],
  ['config.yaml', 's3:\n  secret-key: hunter2\n    endpoint: x\n', /config.yaml:2 cannot be read/],
  ['config.yaml', 's3.secret-key=hunter2\n', /config.yaml .*key: value/],
])('a broken %s is refused by place, and is not quoted', async (name, text, message) => {
  const error = await read(name, text).catch((thrown) => thrown)
  expect(error).toMatchObject({ kind: 'invalid-job', message: expect.stringMatching(message) })
  expect(error.message).not.toContain('hunter2')
})

test('a missing file is named', async () => {
  await expect(readConfigFile(join(project(), 'none.yaml'))).rejects.toThrow(/none.yaml .*no such file/)
})
