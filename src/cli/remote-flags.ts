import { resolveSettings } from '../config/resolve.js'
import { holdRemoteAccess } from '../storage/remote/stores.js'
import { flinkKeysFrom, type SettingsFlags } from './settings-flags.js'

/** For a command that has no job: `-D` and `--config` say how to reach S3 and HDFS, until the process ends. */
export async function useRemoteFlags(flags: SettingsFlags): Promise<void> {
  holdRemoteAccess(resolveSettings([{ flinkKeys: await flinkKeysFrom(flags) }]).remoteAccess)
}
