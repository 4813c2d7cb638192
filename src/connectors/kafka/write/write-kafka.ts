import { systemClock } from '../../../core/clock.js'
import type { Sink } from '../../../core/sink.js'
import { writeAhead } from '../../write-ahead/write-ahead.js'
import { Cluster } from '../client/cluster.js'
import { type WriteKafkaOptions, writeSettings } from './options.js'
import { TopicClient } from './topic-client.js'
import { prepareTopics } from './topics.js'

/** Each transaction costs several round trips, whatever its size. */
const BATCH_SIZE = '15mb'
/** Reaching half of it brings a checkpoint forward, and a topic takes over 100 MB a second from one subtask. */
const MAX_UNSENT = '128mb'

/** Writes to a topic exactly once, as readers with `isolation.level=read_committed` see it. */
export function writeKafka<T>(options: WriteKafkaOptions<T>): Sink<T> {
  const settings = writeSettings(options)
  return writeAhead({
    name: `Kafka topic "${settings.topic}"`,
    batchSize: BATCH_SIZE,
    maxUnsent: options.maxUnsent ?? MAX_UNSENT,
    prepare({ revisions, notice }) {
      if (revisions && !(settings.key && revisions.inOrder)) {
        const remedy = settings.key
          ? 'Remove the rebalance before writeKafka, and let any mapAsync keep the order'
          : 'Give writeKafka a key'
        notice(
          `${revisions.by} revises its results, and readers of "${settings.topic}" may see an older one last. ${remedy}.`,
        )
      }
      return Cluster.briefly(settings.cluster, systemClock, (cluster) => prepareTopics(cluster, settings))
    },
    connect: () => TopicClient.connect(settings, systemClock),
  })
}
