export type { ReadFilesOptions } from './read/options.js'
export { readFiles } from './read/read-files.js'
export { type WriteFilesOptions, writeFiles } from './write/write-files.js'
