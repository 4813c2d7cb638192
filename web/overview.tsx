import type { JobView } from '../src/server/monitoring/view.js'
import { formatAge, formatBytes, formatRate, total, withCommas } from './format.js'
import { rateOf } from './graph/figures.js'

const QUESTIONS = [
  ['bottleneck', 'Which operator is the bottleneck?'],
  ['watermark', 'Which split holds the watermark?'],
  ['checkpoint', 'What held up the last checkpoint?'],
] as const

export function Overview({ job, onChooseChain }: { job: JobView; onChooseChain: (chain: number) => void }) {
  const last = job.checkpoints.findLast(({ status }) => status === 'completed')
  const sourceChains = job.chains.filter(({ inputs }) => inputs.length === 0)
  const troubles = { Late: total(job.late, ({ count }) => count), Rejected: job.rejected, Restarts: job.restarts }
  const figures = {
    Reading: formatRate(total(sourceChains, rateOf)),
    'Records read': withCommas(job.recordsRead),
    State: last ? formatBytes(last.fullBytes) : '–',
    'Last checkpoint': last ? `${formatAge(job.now - last.triggeredAt - last.durationMs)} ago` : '–',
  }
  return (
    <section aria-label="Overview">
      <div class="answers">
        {QUESTIONS.map(([name, question]) => {
          const { headline, detail, warns, chain } = job.answers[name]
          return (
            <article key={name} class={warns ? 'card answer warns' : 'card answer'} aria-label={question}>
              <h2>{question}</h2>
              <strong>
                {chain === undefined ? (
                  headline
                ) : (
                  // biome-ignore lint/a11y/useValidAnchor: it leads to the graph, and chooses the chain there
                  <a href="#operators" onClick={() => onChooseChain(chain)}>
                    {headline}
                  </a>
                )}
              </strong>
              <p>{detail}</p>
            </article>
          )
        })}
      </div>
      <dl class="card figures">
        {Object.entries(figures).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
        {Object.entries(troubles).map(([name, count]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{count === 0 ? 0 : <a href="#problems">{withCommas(count)}</a>}</dd>
          </div>
        ))}
      </dl>
    </section>
  )
}
