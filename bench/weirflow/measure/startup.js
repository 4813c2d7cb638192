import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { takeSinkReports } from './scratch.js'
import { endedChildrenCpuSeconds, mebibytesOf, secondsOf, treePeakRssKib } from './usage.js'

const COMMAND = fileURLToPath(new URL('../../../bin/weirflow.js', import.meta.url))
const SAMPLE_EVERY_MS = 5

/**
 * Runs the real command, and measures it from outside.
 * @param {import('../run.js').Trial} trial
 */
export async function measureStartup({ job, scratch, config }) {
  const settings = Object.entries(config).flatMap(([key, value]) => ['-D', `${key}=${value}`])
  const started = performance.now()
  const child = spawn(process.execPath, [COMMAND, 'run', fileURLToPath(job), ...settings], {
    cwd: scratch,
    stdio: ['ignore', 'ignore', 'pipe'],
  })
  const log = text(child.stderr)
  let peakKib = 0
  const sampler = setInterval(() => {
    peakKib = Math.max(peakKib, treePeakRssKib(String(child.pid)))
  }, SAMPLE_EVERY_MS)
  const [code, signal] = await once(child, 'exit').finally(() => clearInterval(sampler))
  const processSeconds = secondsOf(performance.now() - started)
  if (code !== 0) throw new Error(`weirflow run ended with ${code ?? signal}:\n${await log}`)
  return {
    ...takeSinkReports(scratch).tally,
    cpuSeconds: endedChildrenCpuSeconds(),
    peakRssMb: mebibytesOf(peakKib),
    processSeconds,
  }
}
