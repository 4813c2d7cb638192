// Time and memory of a process with its helpers, such as the TypeScript compiler. Memory needs procfs.
import { readFileSync } from 'node:fs'

const TICKS_PER_SECOND = 100

/** @param {number} ms */
export const secondsOf = (ms) => Math.round(ms) / 1000

/**
 * Empty where there is no procfs, or if the process has ended.
 * @param {string} path
 */
function procText(path) {
  try {
    return readFileSync(`/proc/${path}`, 'utf8')
  } catch {
    return ''
  }
}

/**
 * The sum of the peak resident sizes of a process and those alive under it, which its main thread started.
 * @param {number | string} pid
 * @returns {number}
 */
export function treePeakRssKib(pid) {
  const own = Number(/VmHWM:\s*(\d+)/.exec(procText(`${pid}/status`))?.[1] ?? 0)
  const children = procText(`${pid}/task/${pid}/children`).match(/\d+/g) ?? []
  return Array.from(children).reduce((sum, child) => sum + treePeakRssKib(child), own)
}

/** @param {number} kib */
export const mebibytesOf = (kib) => (kib === 0 ? null : Math.floor(kib / 1024))

/**
 * The sum of two adjacent fields, user and system time. Null where there is no procfs.
 * @param {number | string} pid
 * @param {number} field Counted from the one after the name.
 */
function statSeconds(pid, field) {
  const stat = procText(`${pid}/stat`)
  if (stat === '') return null
  const [user, system] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(field)
  return (Number(user) + Number(system)) / TICKS_PER_SECOND
}

/** Processor time of this process's children that have ended. */
export const endedChildrenCpuSeconds = () => statSeconds('self', 14)

/** @param {number} pid */
export const cpuSecondsOf = (pid) => statSeconds(pid, 12) ?? 0

export function ownCpuMs() {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}

/** The figures of a run that took place in this process, up to now. */
export function ownUsage() {
  return {
    cpuSeconds: secondsOf(ownCpuMs()),
    peakRssMb: mebibytesOf(treePeakRssKib(process.pid)),
    processSeconds: secondsOf(performance.now()),
  }
}
