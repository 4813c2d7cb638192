// Loaded ahead of the program that is timed.
import { writeFileSync } from 'node:fs'
import { isMainThread } from 'node:worker_threads'
import { ownUsage } from '../weirflow/measure/usage.js'

if (isMainThread) process.on('exit', () => writeFileSync('usage.json', JSON.stringify(ownUsage())))
