import { type Copy, createCopier } from '../../codec/copy.js'
import { MAIN, type OperatorContext } from '../operator.js'

/** A record may be part of several rows, and stay buffered, so a step that may change or keep a row is given a copy. */
export function rowCopier(context: OperatorContext): Copy {
  return context.onlyRead(MAIN) ? (row) => row : createCopier()
}
