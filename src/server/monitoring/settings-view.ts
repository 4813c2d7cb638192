import { CATALOG, type SettingPath } from '../../config/catalog.js'
import { formatBytes, formatDuration } from '../../core/figures.js'
import { redactUrl } from '../../core/secrets.js'
import type { Settings } from '../../core/settings.js'

export interface SettingView {
  readonly option: string
  readonly flinkKey?: string
  readonly value: string
}

function shown(field: string, value: unknown): string {
  if (typeof value !== 'number') return redactUrl(String(value))
  if (field.endsWith('Ms')) return formatDuration(value).replace(/ 0 \w+$/, '')
  return field.endsWith('Bytes') ? formatBytes(value) : String(value)
}

function leavesOf(group: object, prefix = ''): [string, unknown][] {
  return Object.entries(group).flatMap(([name, value]): [string, unknown][] => {
    if (value === undefined) return []
    return typeof value === 'object' ? leavesOf(value, `${prefix}${name}.`) : [[prefix + name, value]]
  })
}

/** Under the names by which they are set. */
export function settingsView({ restartChosen: _, rest, ...settings }: Settings): SettingView[] {
  const port = rest.ports.map(({ first, last }) => (first === last ? first || 'any free port' : `${first}-${last}`))
  return leavesOf({ ...settings, rest: { bindAddress: rest.bindAddress, port: port.join(',') } }).map(
    ([field, value]) => {
      const option = field.replace(/(Ms|Bytes)$/, '')
      const paths = [option, option.replace('restart.', `restart.${settings.restart.type}.`)]
      const path = paths.find((candidate): candidate is SettingPath => candidate in CATALOG)
      return { option, flinkKey: path && CATALOG[path].flinkKeys[0], value: shown(field, value) }
    },
  )
}
