import type { Job } from '../api/job.js'
import { Simulation, type SimulationOptions } from './simulation.js'

export type { CrashOptions, SimulatedSettings } from './simulation.js'
export type { Simulation, SimulationOptions }

/**
 * Runs a job on the real runtime, on a virtual clock and with no files or servers. Its sources read what the test
 * feeds them, and its sinks commit to memory. The same seed and the same calls give the same run.
 */
export function simulate(job: Job, options: SimulationOptions = {}): Simulation {
  return new Simulation(job, options)
}
