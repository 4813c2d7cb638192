/** Lets worker threads use a storage that lives in the manager's memory. */
import { type Deferred, deferred } from '../core/deferred.js'
import type { Storage } from '../storage/storage.js'
import { carryingErrors } from './messages.js'
import type { Port } from './port.js'

type Method = Exclude<keyof Storage, 'locate'>

export interface StorageCall {
  readonly id: number
  readonly method: Method
  readonly parameters: unknown[]
}

export interface StorageReply {
  readonly id: number
  readonly result?: unknown
  readonly error?: unknown
}

export function serveStorage(storage: Storage, link: Port<StorageCall, StorageReply>): void {
  const port = carryingErrors(link)
  port.listen(({ id, method, parameters }) => {
    const result: Promise<unknown> = Reflect.apply(storage[method], storage, parameters)
    result.then(
      (value) => port.send({ id, result: value }),
      (error) => port.send({ id, error }),
    )
  })
}

export function borrowStorage(location: string, link: Port<StorageReply, StorageCall>): Storage {
  const port = carryingErrors(link)
  const calls = new Map<number, Deferred<unknown>>()
  let nextId = 0
  port.listen(({ id, result, error }) => {
    if (error) calls.get(id)?.reject(error)
    else calls.get(id)?.resolve(result)
    calls.delete(id)
  })
  const remote =
    (method: Method) =>
    <T>(...parameters: unknown[]): Promise<T> => {
      const reply = deferred<unknown>()
      calls.set(nextId, reply)
      port.send({ id: nextId++, method, parameters })
      return reply.promise as Promise<T>
    }
  return {
    locate: (path) => `${location}/${path}`,
    write: remote('write'),
    create: remote('create'),
    read: remote('read'),
    upload: remote('upload'),
    download: remote('download'),
    list: remote('list'),
    folders: remote('folders'),
    delete: remote('delete'),
  }
}
