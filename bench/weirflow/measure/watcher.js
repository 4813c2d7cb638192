// A process that scrapes /metrics each second, and either has the dashboard open in Chromium or makes its requests.
import { once } from 'node:events'
import { get } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

const browser = process.argv[2] === 'browser' && (await (await import('../../../scripts/chromium.js')).launchChromium())
const page = browser && (await browser.newPage({ viewport: { width: 1366, height: 768 } }))
process.on('disconnect', async () => {
  if (browser) await browser.close()
  process.exit()
})
process.send?.('ready')
const [link] = await once(process, 'message')

/** @param {string} path */
async function ask(path) {
  const headers = { authorization: `Bearer ${process.env.WEIRFLOW_TOKEN}` }
  const [response] = await once(get(new URL(path, link), { headers }), 'response')
  return { isOk: response.statusCode === 200, body: await text(response) }
}

async function scrape() {
  for (; ; await sleep(1000)) if ((await ask('/metrics')).isOk) process.send?.('scrapes')
}

async function pollAsThePageDoes() {
  for (let after = 0; ; ) {
    /** @type {import('../../../dist/server/monitoring/view.js').JobView} */
    const { checkpoints, hasEnded } = JSON.parse((await ask(`/weirflow/job?after=${after}&wait=true`)).body)
    process.send?.('views')
    if (hasEnded) return
    after = checkpoints.findLast(({ status }) => status === 'completed')?.checkpointId ?? after
    await Promise.all([ask(`/weirflow/checkpoints/${after}`), ask('/weirflow/files')])
  }
}

if (page) page.on('response', (reply) => reply.ok() && reply.url().includes('/weirflow/job') && process.send?.('views'))
// Requests fail once the job has ended. The counts show whether any succeeded.
await Promise.allSettled([scrape(), page ? page.goto(link) : pollAsThePageDoes()])
