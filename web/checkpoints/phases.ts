/** In the order in which a subtask goes through them. */
export const PHASES = [
  { title: 'Start delay', field: 'startDelayMs', tone: 'delay' },
  { title: 'Alignment', field: 'alignmentMs', tone: 'held' },
  { title: 'Synchronous', field: 'syncMs', tone: 'sync' },
  { title: 'Upload', field: 'asyncMs', tone: 'busy' },
] as const
