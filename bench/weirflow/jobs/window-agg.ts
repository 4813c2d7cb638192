import { createJob, tumbling } from 'weirflow'
import { WINDOW_MS } from '../../spec.js'
import { parameters } from '../parts/parameters.ts'
import { reportSales } from '../parts/sales.ts'

const job = createJob('window-agg', parameters.options)

reportSales(job, tumbling(WINDOW_MS))

export default job
