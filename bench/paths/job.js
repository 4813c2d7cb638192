import { createJob } from 'weirflow'
import { addSteps, CASES } from './cases.js'

const chosen = CASES[process.env.CASE ?? 'plain']
const backend = /** @type {'hashmap' | 'rocksdb'} */ (process.env.BACKEND ?? 'hashmap')
const job = createJob('paths', { parallelism: 1, state: { backend }, ...chosen.options })
addSteps(job, chosen, Number(process.env.RECORDS ?? chosen.records))

export default job
