import { CATALOG } from '../config/catalog.js'
import { type FlinkKeys, mergeFlinkKeys } from '../config/read-flink-keys.js'
import { StreamError } from '../core/errors.js'
import { isSecretName, REDACTED } from '../core/secrets.js'

export interface SettingsFlags {
  readonly parallelism?: string
  readonly define?: readonly string[]
  readonly config?: string
}

function defined(definition: string): FlinkKeys {
  const [, key, value] = /^\s*([^=\s]+)\s*=(.*)$/s.exec(definition) ?? []
  if (key !== undefined) return { [key]: value }
  const shown = isSecretName(definition) ? definition.replace(/[^\w.-].*/s, ` ${REDACTED}`) : definition
  throw new StreamError(
    'invalid-job',
    `-D ${shown} is not key=value. Write, for example, -D execution.checkpointing.interval=10s.`,
  )
}

/** `-p` beats `-D`, which beats `--config`. */
export async function flinkKeysFrom({ parallelism, define = [], config }: SettingsFlags): Promise<FlinkKeys> {
  const layers = define.map(defined)
  if (config !== undefined) layers.unshift(await (await import('../config/config-file.js')).readConfigFile(config))
  if (parallelism !== undefined) {
    layers.push({ 'parallelism.default': String(CATALOG.parallelism.parse(parallelism, '-p')) })
  }
  return layers.reduce(mergeFlinkKeys, {})
}
