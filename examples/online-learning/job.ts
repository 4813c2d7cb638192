// Learns, for each city, how long a delivery takes. The model's weights are state, so a restart loses no training.
// Each delivery is first predicted and then learnt from, so the errors are on data that the model has not seen.
//   npx weirflow run examples/online-learning/job.ts
import { avg, createJob, type Emit, print, tumbling, value } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'

interface Delivery {
  city: string
  km: number
  stops: number
  rain: boolean
  minutes: number
  at: string
}

interface Prediction {
  city: string
  at: string
  predicted: number
  actual: number
}

const LEARNING_RATE = 0.2

/** Scaled to about 1, so that one learning rate suits them all. */
const featuresOf = ({ km, stops, rain }: Delivery): number[] => [1, km / 5 - 1, stops / 2 - 1, rain ? 1 : 0]

const job = createJob('online-learning')

const predictions = job
  .source('deliveries', readFiles<Delivery>(`${import.meta.dirname}/deliveries.jsonl`), {
    eventTime: (delivery) => delivery.at,
    maxDelay: '30m',
  })
  .keyBy((delivery) => delivery.city)
  .process('model', {
    // Gradient descent depends on order. This makes every run and every replay learn the same weights.
    order: 'event-time',
    state: { weights: value({ initial: new Float64Array(4) }) },
    onRecord(delivery, { key, state }, emit: Emit<Prediction>) {
      const weights = state.weights.get()
      const features = featuresOf(delivery)
      const predicted = features.reduce((total, feature, index) => total + feature * weights[index], 0)
      emit({ city: key, at: delivery.at, predicted, actual: delivery.minutes })
      for (const [index, feature] of features.entries())
        weights[index] += LEARNING_RATE * (delivery.minutes - predicted) * feature
    },
  })

predictions.sink('predictions', writeFiles('out/predictions'))
predictions
  .keyBy((prediction) => prediction.city)
  .window(tumbling('2h'))
  .aggregate('errors', { minutesOff: avg(({ predicted, actual }) => Math.abs(predicted - actual)) })
  .sink('progress', print())

export default job
