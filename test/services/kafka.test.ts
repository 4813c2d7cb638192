import { describe } from 'vitest'
import { crashCases } from './kafka-crashes.js'
import { readCases } from './kafka-reading.js'
import { useBroker } from './kafka-support.js'
import { writeCases } from './kafka-writing.js'

// One broker serves them all, since it takes seconds to start.
const kafka = useBroker({
  secure: true,
  settings: { 'log.cleaner.backoff.ms': 200, 'transaction.abort.timed.out.transaction.cleanup.interval.ms': 300 },
})

describe('readKafka', () => readCases(kafka))
describe('writeKafka', () => writeCases(kafka))
describe('crashes', () => crashCases(kafka))
