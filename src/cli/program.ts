import { createRequire } from 'node:module'
import { Command, CommanderError, Option } from 'commander'
import { addClusterCommands } from './cluster-commands.js'
import { addControlCommands } from './control-commands.js'
import { addSnapshotCommands, collect } from './snapshot-commands.js'
import { LOG_FORMAT, say } from './terminal.js'

/** The commands' names, options and help. What each one does is in `commands/`, and is loaded only when it is used. */

const RUN_HELP = `
The same command again resumes where the last run ended. Ctrl-C or SIGTERM takes
a last checkpoint and ends; a second Ctrl-C ends at once. -p and -D beat
--config, which beats the job's own options.

Examples:
  weirflow run job.ts
  weirflow run job.ts -p 4 -D execution.checkpointing.interval=10s
  weirflow run job.ts --config config.yaml --job-id eu-west
  weirflow run job.ts -s savepoints/savepoint-shop-3fa9c2d1e07b

Exit codes:
  0    finished, suspended, or already finished
  1    the job failed
  2    the command, a setting or the job's definition is wrong
  130  ended at once by a second Ctrl-C`

function withSettings(command: Command): Command {
  return command
    .option('-p, --parallelism <n>', 'worker threads (default: the cores, 8 at most)')
    .option('-D, --define <key=value>', 'a setting, by its Flink key; may be repeated', collect)
    .option('--config <file>', 'settings from a flink-conf.yaml or config.yaml')
}

/** Flink's long names for `-s` and `-n` work too. */
function withRestoreOptions(command: Command): Command {
  return command
    .addOption(new Option('--fromSavepoint <path>').hideHelp())
    .on('option:fromSavepoint', (path) => command.setOptionValue('fromSnapshot', path))
    .addOption(new Option('--allowNonRestoredState').hideHelp())
    .option('-s, --from-snapshot <path>', 'start from a savepoint or a chk-N folder')
    .option('-n, --allow-non-restored-state', 'drop stored state that the job no longer has')
    .option('--allow-rewind', 'accept that output committed after the snapshot, or before --fresh, will repeat')
    .option('--rename <old=new>', 'give stored state a new id or name; may be repeated', collect)
}

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json') as { version: string }
  const program = new Command('weirflow')
    .description('Stateful stream processing, with exactly-once results through any crash.')
    .version(version, '-v, --version', 'print the version')
    .helpOption('-h, --help', 'print this help')
    .helpCommand('help [command]', "print a command's help")
    .showHelpAfterError('Add --help for the usage.')
    .configureOutput({ outputError: (text) => say(text.trimEnd().replace(/^error/, 'Error')) })
    .exitOverride()

  withRestoreOptions(withSettings(program.command('run')))
    .description('run a job, or resume it from its newest checkpoint')
    .argument('<job>', 'a .ts or .js file that ends with "export default job"')
    .option('--job-id <id>', "names the job's checkpoints (default: its name)")
    .option('--fresh', 'start from the beginning, whatever an earlier run left')
    .option('-d, --detached', 'run in the background; return once the job is running')
    .addOption(
      new Option('--log-format <format>', 'of messages, unless stderr is a terminal')
        .choices(['text', 'json'])
        .env(LOG_FORMAT),
    )
    .on('option:log-format', (format) => Object.assign(process.env, { [LOG_FORMAT]: format }))
    .addHelpText('after', RUN_HELP)
    .action(async (job, flags) => (await import('./commands/run.js')).runCommand(job, flags))

  addControlCommands(program)
  addSnapshotCommands(program, (command) => withRestoreOptions(withSettings(command)))
  addClusterCommands(program, withRestoreOptions)

  return program
}

/** Commander has already printed these, and ends `--help` and `--version` with one too. */
export function isCommandLineError(error: unknown): error is CommanderError {
  return error instanceof CommanderError
}
