import { takeDelaysMs } from './scratch.js'
import { measureThroughput, quantile } from './throughput.js'

/** @param {import('../run.js').Trial} trial */
export async function measureLatency(trial) {
  const figures = await measureThroughput(trial)
  const delaysMs = takeDelaysMs(trial.scratch).map((ms) => Math.round(ms * 1000) / 1000)
  return {
    ...figures,
    latencyMedianMs: quantile(delaysMs, 0.5),
    latencyP99Ms: quantile(delaysMs, 0.99),
    latencyMaxMs: quantile(delaysMs, 1),
  }
}
