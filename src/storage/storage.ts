export interface StoredFile {
  readonly path: string
  readonly sizeBytes: number
  /** Epoch milliseconds. */
  readonly modifiedAt: number
}

/**
 * A tree of files under one root, with only what object stores offer too. Paths are relative, and use `/`.
 * A write has reached stable storage when it resolves; one that rejects may still have landed.
 * Failures are `StreamError`s of the kind `outage`.
 */
export interface Storage {
  /** The absolute path or URL of `path`, as users would write it. `''` is the root. */
  locate(path: string): string
  /** Writes a file whose name is never used again. A crash may leave a part of it. */
  write(path: string, chunks: readonly Uint8Array[]): Promise<void>
  /**
   * Writes the whole file or nothing, and only if it is absent. Resolves to whether this call made it.
   * A crash may leave a draft beside it, named `<path>.<anything>.tmp`.
   */
  create(path: string, bytes: Uint8Array): Promise<boolean>
  /** Resolves to `undefined` if there is no such file. */
  read(path: string): Promise<Uint8Array | undefined>
  /** Every file under a folder, at any depth. With a `prefix`, only the folder's entries that begin so are visited. */
  list(folder: string, prefix?: string): Promise<StoredFile[]>
  /** Deleting an absent file succeeds. */
  delete(path: string): Promise<void>
}
