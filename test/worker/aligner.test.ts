import { expect, it } from 'vitest'
import { Aligner } from '../../src/worker/aligner.js'
import { Random, range, seeds } from '../support/random.js'

/** `a1` is barrier 1 on channel a, and `!1` its abort. After the arrow: `take`, and the channels that must wait. */
function expectTranscript(channels, transcript, aligned = true) {
  const aligner = new Aligner(channels.length)
  const actual = transcript.map((line) => {
    const [name, checkpointId] = [line[0], Number(line[1])]
    const take =
      name === '!' ? aligner.abort(checkpointId) : aligner.onBarrier(channels.indexOf(name), { checkpointId, aligned })
    const blocked = [...channels].filter((_, channel) => aligner.isBlocked(channel))
    return [line.slice(0, 2), '=>', ...(take ? ['take'] : []), ...blocked].join(' ')
  })
  expect(actual).toEqual(transcript)
}

it('holds each channel until the barrier has come on all', () => {
  expectTranscript('abc', ['b1 => b', 'a1 => a b', 'c1 => take', 'c2 => c'])
  expectTranscript('a', ['a1 => take', 'a2 => take'])
})

it('only counts barriers for at-least-once, several at a time', () => {
  expectTranscript('ab', ['a1 =>', 'a2 =>', 'a3 =>', 'b1 => take', 'b3 => take'], false)
})

it('lets a newer barrier release an older alignment', () => {
  expectTranscript('abc', ['a1 => a', 'b2 => b', 'c1 => b', 'a2 => a b', 'c2 => take'])
})

it('lets an abort release an alignment, which is then never taken', () => {
  expectTranscript('ab', ['a1 => a', '!1 =>', 'a2 => a', 'b1 => a', 'b2 => take'])
})

it('remembers an abort that overtakes its barrier, and ignores one that comes after it', () => {
  expectTranscript('ab', ['!2 =>', 'a1 => a', 'b1 => take', '!1 =>', 'a2 =>', 'b2 =>', 'a3 => a', 'b3 => take'])
})

it.each(seeds(20))('never hangs, and takes just the whole checkpoints, at a clean cut (seed %i)', (seed) => {
  const random = new Random(seed)
  const aligned = seed % 4 > 0
  const ids = range(40).map((index) => index + 1)
  // The last is on every channel, as the manager would keep trying.
  const queues = range(1 + random.below(4)).map(() => ids.filter((id) => id === 40 || !random.oneIn(8)))
  const whole = ids.filter((id) => queues.every((queue) => queue.includes(id)))
  const aligner = new Aligner(queues.length)
  const delivered = queues.map(() => 0)
  const [taken, aborted] = [[], new Set()]
  while (queues.some((queue) => queue.length > 0)) {
    const open = range(queues.length).filter((channel) => !aligner.isBlocked(channel))
    const channel = random.pick(open.filter((one) => queues[one].length > 0))
    expect(channel).toBeDefined()
    // A record on an open channel must not slip into a checkpoint whose barrier it follows.
    for (const id of open.map((one) => delivered[one])) {
      expect(aligned && whole.includes(id) && !aborted.has(id) && !taken.includes(id)).toBe(false)
    }
    const checkpointId = queues[channel].shift()
    delivered[channel] = checkpointId
    if (aligner.onBarrier(channel, { checkpointId, aligned })) taken.push(checkpointId)
    const victim = Math.min(39, checkpointId - 1 + random.below(4))
    if (!random.oneIn(10)) continue
    aligner.abort(victim)
    if (!taken.includes(victim)) aborted.add(victim)
  }
  expect(taken).toEqual(whole.filter((id) => !aborted.has(id)))
})
