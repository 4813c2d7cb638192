export interface StoredFile {
  readonly path: string
  readonly sizeBytes: number
  /** Epoch milliseconds. */
  readonly modifiedAt: number
}

export interface StorageOptions {
  /** False makes file storage copy where it could link. */
  readonly hardLinks?: boolean
}

/**
 * A tree of files under one root, with only what object stores offer too. Paths are relative, and use `/`.
 * A write has reached stable storage when it resolves; one that rejects may still have landed.
 * Failures are `StreamError`s of the kind `outage`, or `invalid-job` where a server refuses for good.
 */
export interface Storage {
  /** The absolute path or URL of `path`, as users would write it. `''` is the root. */
  locate(path: string): string
  /** Writes a file whose name is never used again. A crash may leave a part of it. */
  write(path: string, chunks: readonly Uint8Array[]): Promise<void>
  /**
   * Writes the whole file or nothing, and only if it is absent. Resolves to whether this call made it.
   * Either way, the file has then reached stable storage.
   * A crash may leave a draft beside it, named `<path>.<anything>.tmp`.
   */
  create(path: string, bytes: Uint8Array): Promise<boolean>
  /** Resolves to `undefined` if there is no such file. */
  read(path: string): Promise<Uint8Array | undefined>
  /** As `write`, from a local file that never changes again, in bounded memory. That file may be deleted afterwards. */
  upload(localFile: string, path: string): Promise<void>
  /**
   * Makes or replaces a local file, in bounded memory, and resolves to false if there is no such stored file.
   * The local file may share its bytes with the stored one, so it must never be changed. Its checksum is not checked.
   */
  download(path: string, localFile: string): Promise<boolean>
  /** Every file under a folder, at any depth. With a `prefix`, only the folder's entries that begin so are visited. */
  list(folder: string, prefix?: string): Promise<StoredFile[]>
  /** The names of the folders directly under the root. One that holds no file may be left out. */
  folders(): Promise<string[]>
  /** Deleting an absent file succeeds. */
  delete(path: string): Promise<void>
}
