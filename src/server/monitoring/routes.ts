import { Content, type Route } from '../router.js'
import type { ServedJob } from '../served-job.js'
import { jobHealth } from './health.js'

/** For probes, which have no token. They say yes or no, and nothing about the job. */
export function healthRoutes(job: ServedJob): Route[] {
  return (['live', 'ready'] as const).map((question) => ({
    method: 'GET',
    path: `/health/${question}`,
    reply: () => (jobHealth(job)[question] ? { status: 'UP' } : Content.json({ status: 'DOWN' }, 503)),
  }))
}

export function monitoringRoutes(job: ServedJob): Route[] {
  return [{ method: 'GET', path: '/metrics', reply: async () => (await import('./prometheus.js')).scrape(job) }]
}
