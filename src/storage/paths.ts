import { StreamError } from '../core/errors.js'

/** Whether `path` names something below a root, in the same way on every storage. */
export function isStoragePath(path: string): boolean {
  return path.split('/').every((name) => name !== '' && name !== '.' && name !== '..' && !/[\\\0]/.test(name))
}

export function checkStoragePath(path: string, root: string): string {
  if (isStoragePath(path)) return path
  throw new StreamError(
    'invalid-job',
    `${JSON.stringify(path)} does not name a file inside ${root}. Use names joined by "/", with no "\\", and none that is empty, "." or "..".`,
  )
}
