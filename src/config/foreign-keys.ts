/** Flink's keys that mean nothing here. */

function under(prefix: string, names: string): string[] {
  return names.split(/\s+/).map((name) => `${prefix}.${name}`)
}

/** Those among our own keys are listed one by one, so that any other key there is known to be a slip. */
export const FOREIGN_KEYS: ReadonlySet<string> = new Set([
  ...under(
    'execution.checkpointing',
    `approximate-local-recovery checkpoints-after-tasks-finish
     checkpoints-after-tasks-finish.enabled cleaner.parallel-mode create-subdir data-inline-threshold force
     interval-during-backlog prefer-checkpoint-for-recovery recover-without-channel-state.checkpoint-id
     snapshot-compression write-buffer-size`,
  ),
  ...under('state.checkpoints', 'create-subdir'),
  ...under('state.checkpoint', 'cleaner.parallel-mode'),
  ...under('state.backend', 'async fs.memory-threshold fs.write-buffer-size local-recovery'),
  ...under('taskmanager.memory', 'managed.fraction managed.consumer-weights'),
])

/** Whole families of keys: a name from this list, alone or followed by a dot and anything. */
const FOREIGN_FAMILIES: readonly string[] = [
  ...under('execution.checkpointing', 'file-merging local-backup unaligned'),
  ...under(
    'execution',
    `allow-client-job-configurations async-state attached batch batch-shuffle-mode batch-state-backend buffer-timeout
     job-listeners job-status-changed-listeners program-config runtime-mode savepoint savepoint-restore-mode
     shutdown-on-application-finish shutdown-on-attached-exit sort-keyed-partition sort-partition sorted-inputs
     state-recovery submit-failed-job-on-application-error target`,
  ),
  ...under('state.backend', 'changelog forst latency-track rocksdb'),
  ...under('state', 'changelog latency-track size-track storage'),
  ...`$internal akka blob classloader cleanup-strategy client cluster compiler containerized dstl env events
      external-resource external-resources flink fs gs heartbeat high-availability historyserver internal jmx job
      job-event job-manager job-result-store jobmanager jobstore kubernetes library-cache-manager local mesos
      metrics minicluster pekko pipeline plugin presto process python query queryable-state recovery
      resourcemanager rest s3 s3a scheduler-mode security shuffle-service-factory sink slot slotmanager
      slow-task-detector source sql-client sql-gateway table task taskmanager timerservice traces user.artifacts
      web yarn zookeeper`.split(/\s+/),
]

export function inForeignFamily(key: string): boolean {
  return FOREIGN_FAMILIES.some((family) => key === family || key.startsWith(`${family}.`))
}
