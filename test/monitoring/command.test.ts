import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { jsonLines, project, until } from '../cli/project.js'
import { COUNTS, newUser, send } from '../server/jobs.js'

test('run logs JSON with an address and no secret; a blocked worker is not live; dashboard gives a link', async () => {
  const user = newUser()
  const folder = project({ 'job.ts': COUNTS, fail: '' })
  const job = user.start(folder, 'run', 'job.ts', '--log-format', 'json', '-D', 'weirflow.health.stuck-after=300ms')
  await until(() => /"restarting"/.test(job.output.stderr) && /"dashboard"/.test(job.output.stderr))
  rmSync(join(folder, 'fail'))
  const [, url] = /"url":"(.*?)"/.exec(job.output.stderr)
  const liveness = async () => (await send(`${url}/health/live`)).status
  writeFileSync(join(folder, 'hold'), '')
  await until(async () => (await liveness()) === 503)
  rmSync(join(folder, 'hold'))
  await until(async () => (await liveness()) === 200)

  const [address, credential] = (await user.run(folder, 'dashboard', 'counts')).stdout.trim().split('/#ticket=')
  expect([address, (await send(`${url}/weirflow/sign-in`, { method: 'POST', body: { credential } })).status]).toEqual([
    url,
    200,
  ])

  const { token } = JSON.parse(readFileSync((await user.list())[0].tokenFile, 'utf8'))
  job.child.kill('SIGTERM')
  const { stderr } = await job.ended
  expect(stderr).not.toMatch(new RegExp(`${token}|ticket`))
  const lines = jsonLines(stderr)
  for (const line of lines)
    expect(line).toMatchObject({ time: expect.stringMatching(/Z$/), jobId: 'counts', message: expect.any(String) })
  expect(lines.find(({ event }) => event === 'restarting')).toMatchObject({
    level: 'warn',
    errorKind: 'user-code',
    message: expect.stringContaining('asked to fail'),
  })
  expect(lines.at(-1)).toMatchObject({ level: 'info', event: 'ended', outcome: 'suspended' })
})
