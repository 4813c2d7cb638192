import { createJob, sliding } from 'weirflow'
import { SLIDE_MS, WINDOW_MS } from '../../spec.js'
import { parameters } from '../parts/parameters.ts'
import { reportSales } from '../parts/sales.ts'

const job = createJob('sliding', parameters.options)

reportSales(job, sliding(WINDOW_MS, SLIDE_MS))

export default job
