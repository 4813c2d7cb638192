import { describe, expect, it } from 'vitest'
import { Coordinator } from '../../src/checkpoint/coordinator.js'
import { StreamError } from '../../src/core/errors.js'
import { SETTINGS } from './harness.js'

const error = new StreamError('outage', 'The disk is full.')

const COMMANDS = {
  begin: (workers, restoredId = 0) => ({ kind: 'began', workers: +workers, restoredId: +restoredId }),
  wake: () => ({ kind: 'woke' }),
  request: (purpose, option) => ({
    kind: 'requested',
    request: { purpose, full: option === 'full' },
  }),
  ack: (id, worker = 0) => ({ kind: 'acknowledged', acknowledgement: { checkpointId: +id, worker: +worker } }),
  decline: (id) => ({ kind: 'declined', checkpointId: +id, error }),
  committed: (id) => ({ kind: 'committed', checkpointId: +id }),
  commitFailed: (id) => ({ kind: 'commitFailed', checkpointId: +id, error }),
  idTaken: (id) => ({ kind: 'idTaken', checkpointId: +id }),
  fence: () => ({ kind: 'broke', error: new StreamError('fenced', 'Taken over.') }),
  end: () => ({ kind: 'ended' }),
}

const EFFECTS = {
  trigger: ({ barrier: { checkpointId, purpose, baseId, aligned } }) => [
    checkpointId,
    purpose !== 'checkpoint' && purpose,
    baseId && `on ${baseId}`,
    !aligned && 'unaligned',
  ],
  accept: () => [],
  discard: ({ acknowledgement }) => [acknowledgement.checkpointId],
  commit: ({ barrier }) => [barrier.checkpointId],
  complete: ({ checkpointId, request }) => [checkpointId, request && `for ${request.purpose}`],
  abort: ({ checkpointId }) => [checkpointId],
  refuse: ({ request }) => [request.purpose],
  fail: ({ error }) => [error.kind],
}

/** Each line is `time command -> effects [next wake-up]`. */
function transcript(settings, text) {
  const coordinator = new Coordinator({ ...SETTINGS, ...settings }, 1)
  const lines = text.trim().split(/\n\s*/)
  const actual = lines.map((line) => {
    const [input] = line.split(' ->')
    const [time, command, ...words] = input.split(' ')
    const effects = coordinator
      .step(COMMANDS[command](...words), { monotonicMs: +time, timestamp: +time })
      .map((effect) => [effect.kind, ...EFFECTS[effect.kind](effect)].filter(Boolean).join(' '))
    const wakeAt = Number.isFinite(coordinator.wakeAt) ? coordinator.wakeAt : 'never'
    return [input, '->', effects.join(', '), `[${wakeAt}]`].filter(Boolean).join(' ')
  })
  expect(actual).toEqual(lines)
}

describe('scheduling', () => {
  it('triggers each interval, builds on the last completed, and commits when every worker has answered', () => {
    transcript(
      {},
      `
      0 begin 2 -> [1000]
      999 wake -> [1000]
      1003 wake -> trigger 1 [6003]
      1010 ack 1 0 -> accept [6003]
      1011 ack 1 0 -> [6003]
      1020 ack 1 1 -> accept, commit 1 [6020]
      1030 committed 1 -> complete 1 [2000]
      2000 wake -> trigger 2 on 1 [7000]`,
    )
  })

  it('starts one overdue checkpoint when the slow one ends, and does not catch up', () => {
    transcript(
      {},
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      4400 ack 1 -> accept, commit 1 [9400]
      4500 committed 1 -> complete 1, trigger 2 on 1 [9500]
      4510 ack 2 -> accept, commit 2 [9510]
      4520 committed 2 -> complete 2 [5500]`,
    )
  })

  it('pauses after a completion, with no overlap, except for a request', () => {
    transcript(
      { minPauseMs: 700, maxConcurrent: 2 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      2400 ack 1 -> accept, commit 1 [7400]
      2500 committed 1 -> complete 1 [3200]
      2600 request savepoint -> trigger 2 savepoint on 1 [7600]`,
    )
  })

  it('takes only requested checkpoints when they are turned off', () => {
    transcript(
      { enabled: false },
      `
      0 begin 1 -> [never]
      5000 request last -> trigger 1 last [10000]
      5001 ack 1 -> accept, commit 1 [10001]
      5002 committed 1 -> complete 1 for last [never]`,
    )
  })

  it('puts a waiting request before an overdue periodic checkpoint', () => {
    transcript(
      {},
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      1500 request savepoint -> [6000]
      2500 ack 1 -> accept, commit 1 [7500]
      2600 committed 1 -> complete 1, trigger 2 savepoint on 1 [7600]`,
    )
  })

  it('follows a last checkpoint with periodic ones only if it fails', () => {
    transcript(
      { maxConcurrent: 2, tolerableFailures: 1 },
      `
      0 begin 1 -> [1000]
      10 request last -> trigger 1 last [5010]
      20 decline 1 -> abort 1, refuse last [1000]
      30 request last -> trigger 2 last [5030]
      40 ack 2 -> accept, commit 2 [5040]
      50 committed 2 -> complete 2 for last [never]`,
    )
  })
})

describe('barriers', () => {
  it('builds on the restored checkpoint, unless a full one is asked for', () => {
    transcript(
      { maxConcurrent: 2, enabled: false },
      `
      0 begin 1 7 -> [never]
      1 request checkpoint -> trigger 1 on 7 [5001]
      2 request checkpoint full -> trigger 2 [5001]`,
    )
    transcript(
      { incremental: false },
      `
      0 begin 1 7 -> [1000]
      1000 wake -> trigger 1 [6000]`,
    )
  })

  it('aligns savepoints and last checkpoints in at-least-once mode too', () => {
    transcript(
      { mode: 'at-least-once', maxConcurrent: 3 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 unaligned [2000]
      1001 request savepoint -> trigger 2 savepoint [2000]
      1002 request last -> trigger 3 last [6000]`,
    )
  })
})

describe('concurrent checkpoints', () => {
  it('keeps to the limit, builds only on completed ones, and commits one at a time', () => {
    transcript(
      { maxConcurrent: 2 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [2000]
      2000 wake -> trigger 2 [6000]
      3100 ack 1 -> accept, commit 1 [7000]
      3200 ack 2 -> accept [7000]
      3300 committed 1 -> complete 1, commit 2, trigger 3 on 1 [8300]`,
    )
  })

  it('aborts an overtaken checkpoint without counting it, and takes its request again', () => {
    transcript(
      { maxConcurrent: 2 },
      `
      0 begin 1 -> [1000]
      500 request savepoint -> trigger 1 savepoint [1000]
      1000 wake -> trigger 2 [5500]
      1100 ack 2 -> accept, abort 1, commit 2, trigger 3 savepoint [6100]
      1200 ack 1 -> discard 1 [6100]`,
    )
  })
})

describe('failures', () => {
  it('fails the attempt at a timeout, and goes on with the next id', () => {
    transcript(
      {},
      `
      0 begin 2 -> [1000]
      1000 wake -> trigger 1 [6000]
      1001 ack 1 0 -> accept [6000]
      1002 request savepoint -> [6000]
      6000 wake -> abort 1, fail outage, refuse savepoint [never]
      6001 ack 1 1 -> discard 1 [never]
      6002 end -> [never]
      7000 begin 2 -> [8000]
      8000 wake -> trigger 2 [13000]`,
    )
  })

  it('tolerates so many failures in a row, counted once each since the last success', () => {
    transcript(
      { tolerableFailures: 1 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      1001 decline 1 -> abort 1 [2000]
      1002 decline 1 -> [2000]
      2000 wake -> trigger 2 [7000]
      2001 ack 2 -> accept, commit 2 [7001]
      2002 committed 2 -> complete 2 [3000]
      3000 wake -> trigger 3 on 2 [8000]
      3001 ack 3 -> accept, commit 3 [8001]
      3002 commitFailed 3 -> abort 3 [4000]
      4000 wake -> trigger 4 on 2 [9000]
      4001 decline 4 -> abort 4, fail outage [never]`,
    )
  })

  it('never completes or builds on a commit that timed out', () => {
    transcript(
      { tolerableFailures: 1 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      1001 ack 1 -> accept, commit 1 [6001]
      1002 decline 1 -> [6001]
      6001 wake -> abort 1, trigger 2 [11001]
      6002 committed 1 -> [11001]`,
    )
  })

  it('takes the next id when a fenced process has used this one', () => {
    transcript(
      {},
      `
      0 begin 1 -> [1000]
      1 request last -> trigger 1 last [5001]
      2 ack 1 -> accept, commit 1 [5002]
      3 idTaken 1 -> abort 1, trigger 2 last [5003]`,
    )
  })

  it('lets a commit under way finish after the end, and aborts the rest', () => {
    transcript(
      { maxConcurrent: 2 },
      `
      0 request savepoint -> refuse savepoint [never]
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [2000]
      2000 wake -> trigger 2 [6000]
      2001 ack 1 -> accept, commit 1 [7000]
      2002 end -> abort 2 [7001]
      2003 committed 1 -> complete 1 [never]`,
    )
  })

  it('fails once when fenced, whatever the tolerance', () => {
    transcript(
      { tolerableFailures: 9 },
      `
      0 begin 1 -> [1000]
      1000 wake -> trigger 1 [6000]
      1001 fence -> abort 1, fail fenced [never]
      1002 fence -> [never]`,
    )
  })
})
