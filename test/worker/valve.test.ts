import { expect, it } from 'vitest'
import { Valve } from '../../src/worker/valve.js'
import { Random, range, seeds } from '../support/random.js'

/** Each line is an input, its watermark and its activity, then what the valve shows. */
function expectTranscript(inputs, transcript, valve = new Valve()) {
  for (const _ of range(inputs)) valve.add()
  const actual = transcript.map((line) => {
    const [input, watermark, activity] = line.split(' ')
    valve.update(Number(input), Number(watermark), activity)
    return `${input} ${watermark} ${activity} => ${valve.current} ${valve.activity}`
  })
  expect(actual).toEqual(transcript)
}

it('follows the lowest input, and never goes back', () => {
  expectTranscript(2, [
    '0 10 active => -Infinity active',
    '1 5 active => 5 active',
    '1 20 active => 10 active',
    '0 7 active => 10 active',
  ])
})

it('passes an idle input by, and waits for it again once it resumes', () => {
  expectTranscript(2, [
    '0 10 active => -Infinity active',
    '1 5 idle => 10 active',
    '1 6 active => 10 active',
    '0 30 active => 10 active',
    '1 25 active => 25 active',
  ])
})

it('reaches the highest watermark when all go idle, in either order', () => {
  expectTranscript(2, ['0 10 idle => -Infinity active', '1 5 idle => 10 idle'])
  expectTranscript(2, ['1 5 idle => -Infinity active', '0 10 idle => 10 idle'])
})

it('does not leave an idle input behind when the other ends', () => {
  expectTranscript(2, [
    '0 99 ended => -Infinity active',
    '1 5 idle => 5 idle',
    '1 6 active => 6 active',
    '1 7 ended => 6 ended',
  ])
})

it('starts from a restored watermark', () => {
  expectTranscript(1, ['0 10 active => 50 active', '0 60 active => 60 active'], new Valve(50))
})

it.each(seeds(10))('agrees with a scan of its inputs as they are added and change (seed %i)', (seed) => {
  const random = new Random(seed)
  const valve = new Valve()
  const inputs = []
  let current = -Infinity
  const marks = (activity, except?) =>
    inputs.filter((input) => input !== except && input.activity === activity).map((input) => input.watermark)
  for (const step of range(300)) {
    const live = inputs.filter(({ activity }) => activity !== 'ended')
    if (live.length === 0 || random.oneIn(30)) {
      inputs.push({ index: valve.add(step - 20), watermark: step - 20, activity: 'active' })
      continue
    }
    const input = random.pick(live)
    const watermark = step - random.below(20)
    input.activity = random.oneIn(25) ? 'ended' : random.pick(['active', 'idle'])
    input.watermark = Math.max(input.watermark, watermark)
    valve.update(input.index, watermark, input.activity)

    const lowest = Math.min(...marks('active'))
    current = Math.max(current, lowest < Infinity ? lowest : Math.max(...marks('idle')))
    expect({
      current: valve.current,
      held: inputs[valve.holder]?.watermark ?? Infinity,
      ceilings: inputs.map(({ index }) => valve.ceilingFor(index)),
      binding: inputs.map(({ index }) => valve.isBoundBy(index)),
    }).toEqual({
      current,
      held: lowest,
      ceilings: inputs.map((one) => Math.min(...marks('active', one))),
      binding: inputs.map((one) => one.activity === 'active' && one.watermark >= current),
    })
  }
})
