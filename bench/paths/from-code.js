import { run } from 'weirflow'
import job from './job.js'

await run(job).finished
