/** What one seed's run is like. Most kinds of fault are absent from most runs, which lets the others go deep. */
export function chooseClimate(random, { rocksDbOdds }) {
  const someOdds = (...choices) => random.pick([0, ...choices])
  const requestMs = random.pick([0.2, 1, 3])
  const intervalMs = random.pick([10, 25, 60])
  return {
    messageMs: random.pick([0.05, 0.5, 2]),
    readingMs: random.pick([0, 0.002, 0.02, 0.1]),
    storage: { requestMs, odds: someOdds(0, 15, 80), remote: random.oneIn(2) },
    destination: { requestMs: random.pick([0.5, 5]), odds: someOdds(0, 10), remote: true },
    noticeOdds: someOdds(0, 4, 15),
    mishapOdds: someOdds(0, 100),
    // So small that a sink holds its input back, and asks for checkpoints.
    sinkSizes: random.oneIn(3) ? { batchSize: 16, maxUnsent: 96 } : {},
    // So small that values are parked, and that RocksDB's rows leave memory.
    memoryBytes: random.pick([2 ** 14, 2 ** 26]),
    backends: random.oneIn(rocksDbOdds) && rocksDbOdds > 0 ? ['rocksdb', 'rocksdb', 'hashmap'] : ['hashmap'],
    feedingMs: random.pick([1, 4, 10]) * intervalMs,
    // Input and incidents then wait for checkpoints, so that each process changes the state that the last one left.
    keepsPace: random.oneIn(2),
    incidents: 1 + random.below(5),
    stepsPerIncident: random.pick([60, 150, 400]),
    checkpoints: {
      interval: intervalMs,
      timeout: random.pick([150, 1000]),
      maxConcurrent: random.pick([1, 2, 4]),
      tolerableFailures: random.pick([0, 3, 100]),
      retained: random.pick([1, 1, 2, 3]),
      incremental: !random.oneIn(8),
      ...random.pick([{ unaligned: false }, { unaligned: true }, { alignedTimeout: 2 }, { alignedTimeout: 10 }, {}]),
    },
  }
}

/** Each process has a parallelism and a backend of its own. `patient` ones cannot time out for ever on a slow world. */
export function chooseSettings(random, climate, before, patient) {
  const isKept = before !== undefined && random.oneIn(3)
  return {
    parallelism: isKept ? before.parallelism : random.pick([1, 1, 2, 2, 2, 3, 3, 4]),
    state: { backend: random.pick(climate.backends) },
    restart: { type: 'fixed-delay', attempts: patient ? 1000 : 20, delay: 5 },
    checkpoints: { ...climate.checkpoints, ...(patient && { timeout: 20_000 }) },
  }
}
